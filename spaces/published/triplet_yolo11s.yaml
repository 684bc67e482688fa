# Triplet attention with a channel gate, on what YOLO11s's neck hands to the head.
# Its authors report 31.7 to 33.0 mAP on VisDrone, from one training each.

model: yolo11s
imgsz: 640
attention:
  neck.out.*: {triplet: {reduction: 16, kernel: 7, warmup_epochs: 10}}
start: published
train: {optimizer: sgd, lr: 0.01, epochs: 100, batch: 16, ema: true}
