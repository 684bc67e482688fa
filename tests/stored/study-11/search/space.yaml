# For bccd, within 2.76 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread.
# A list is a choice, and anything else is fixed.

model: yolo26n  # --weights FILE keeps to the model in that file

# The images are about 640 px long. Sizes at which stock fits the budget: yolo26n at none.
imgsz: [96, 128, 160]
# They are 100% landscape. With `rect`, 160 becomes 128x160.
rect: true

# At 160 px, a quarter of the objects are under 23 px, and one in twenty is longer than 45 px.
# P2 helps below 16 px, and P5 above 96 px.
levels: [p3-p5, p3-p4]

# Learns how many channels each layer keeps. For a search with --weights none, run init with that option.
prune: [none, fit]

# yolo26n at 64 px, in ms: silu fp32 1.45, silu int8 1.06, relu fp32 1.18, relu int8 0.76.
activation: [silu, relu]
precision: [fp32, int8]
