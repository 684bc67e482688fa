# A version of repvgg_lka_optimizer.yaml for two CPU cores and a small dataset.

model: yolox-nano
imgsz: 96x128
start: published
variants:
  stock: {}
  LKA: {attention: &lka {neck.fuse.*: lka}}
  RepVGG: {repvgg: &repvgg {backbone.*: true, neck.stage.*: true}}
  both: {attention: *lka, repvgg: *repvgg}
train:
  - {optimizer: sgd, epochs: 32}
  - {optimizer: adamw, epochs: 32}
