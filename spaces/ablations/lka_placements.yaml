# Compares the six LKA positions from the improved YOLOX-S paper, which chose (d).

model: yolox-s
imgsz: 640
start: published
variants:
  stock: {}
  (a) head input: {attention: {head.in.*: lka}}
  (b) head branches: {attention: {head.cls.*: lka, head.reg.*: lka}}
  (c) neck input: {attention: {neck.in.*: lka}}
  (d) fusions: {attention: {neck.fuse.*: lka}}
  (e) c and d: {attention: {neck.in.*: lka, neck.fuse.*: lka}}
  (f) neck output: {attention: {neck.out.*: lka}}
train: {optimizer: adamw, lr: 0.001, batch: 48, epochs: 120, mosaic: 1.0, mixup: 1.0, mosaic_until: 0.875}
