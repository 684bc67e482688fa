# YOLO11s with channel-gated Triplet attention on the neck outputs.
# docs/ablations.md gives the authors' results.

model: yolo11s
imgsz: 640
attention:
  neck.out.*: {triplet: {reduction: 16, kernel: 7, warmup_epochs: 10}}
start: published
train: {optimizer: sgd, lr: 0.01, epochs: 100, batch: 16, ema: true}
