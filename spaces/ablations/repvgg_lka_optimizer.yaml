# Measures each part of the improved YOLOX-S: RepVGG, LKA and AdamW.

model: yolox-s
imgsz: 640
start: published
variants:
  stock: {}
  LKA: {attention: &lka {neck.fuse.*: lka}}
  RepVGG: {repvgg: &repvgg {backbone.*: true, neck.stage.*: true}}
  both: {attention: *lka, repvgg: *repvgg}
train:
  - {optimizer: sgd, batch: 48, epochs: 120, mosaic: 1.0, mixup: 1.0, mosaic_until: 0.875}
  - {optimizer: adamw, lr: 0.001, batch: 48, epochs: 120, mosaic: 1.0, mixup: 1.0, mosaic_until: 0.875}
