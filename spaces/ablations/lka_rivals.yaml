# Compares LKA with SE, ECA, CBAM and CA, before the neck fusions of YOLOX-S.

model: yolox-s
imgsz: 640
start: published
attention:
  neck.fuse.*: [none, lka, se, eca, cbam, ca]
tied: [neck.fuse.*]
train: {optimizer: adamw, lr: 0.001, batch: 48, epochs: 120, mosaic: 1.0, mixup: 1.0, mosaic_until: 0.875}
