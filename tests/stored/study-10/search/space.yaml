# For aquarium, within 5.32 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread.
# A list is a choice, and anything else is fixed.

model: yolo11n  # --weights FILE keeps to the model in that file

# The images are about 416 px long. Sizes at which stock fits the budget: yolo11n up to 128.
imgsz: [128, 160, 192, 224]
# They are 25% landscape, 75% portrait. With `rect`, 224 becomes 224x192.
rect: [false, true]

# At 224 px, a quarter of the objects are under 10 px, and one in twenty is longer than 80 px.
# P2 helps below 16 px, and P5 above 96 px.
levels: [p3-p5, p3-p4]

# Learns how many channels each layer keeps. For a search with --weights none, run init with that option.
prune: [none, fit]

# yolo11n at 128x96 px, in ms: silu fp32 3.71, silu int8 2.59, relu fp32 3.33, relu int8 1.79.
activation: [silu, relu]
precision: [fp32, int8]
