# CoT in YOLO11s's backbone, in place of the second conv of each bottleneck in one stage.
# Its authors report +0.3 mAP on COCO at P5, as here, and +0.5 at P3, from one training each.

model: yolo11s
imgsz: 640
attention:
  inside.backbone.p5: {cot: {replace: true}}
start: published
train: {epochs: 100}
