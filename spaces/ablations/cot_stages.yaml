# Compares CoT in each backbone stage of YOLO11s, and against SE.

model: yolo11s
imgsz: 640
start: published
variants:
  stock: {}
  CoT P2: {attention: {inside.backbone.p2: &cot {cot: {replace: true}}}}
  CoT P3: {attention: {inside.backbone.p3: *cot}}
  CoT P4: {attention: {inside.backbone.p4: *cot}}
  CoT P5: {attention: {inside.backbone.p5: *cot}}
  SE P3: {attention: {inside.backbone.p3: se}}
  SE P5: {attention: {inside.backbone.p5: se}}
train: {epochs: 100}
