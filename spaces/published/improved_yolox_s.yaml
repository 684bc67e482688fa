# Hu, Guo and Liu's improved YOLOX-S: RepVGG throughout, LKA before the neck's fusions, and AdamW.
# docs/ablations.md gives the authors' results.

model: yolox-s
imgsz: 640
attention:
  neck.fuse.*: lka
repvgg:
  backbone.*: true
  neck.stage.*: true
start: published
train:
  optimizer: adamw
  lr: 0.001
  weight_decay: 0.01
  batch: 48
  epochs: 120
  mosaic: 1.0
  mixup: 1.0
  mosaic_until: 0.875         # off for the last 15 epochs
