# YOLO11s with CoT as the second conv of each bottleneck in the P5 backbone stage.
# docs/ablations.md gives the authors' results.

model: yolo11s
imgsz: 640
attention:
  inside.backbone.p5: {cot: {replace: true}}
start: published
train: {epochs: 100}
