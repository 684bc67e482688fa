# For aquarium, within 11.18 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread.
# A list is a choice, and anything else is fixed.

model: yolo11n  # with --weights FILE, give a file for each, or keep one model

# The images are about 416 px long. Sizes at which stock fits the budget: yolo11n up to 224.
imgsz: [224, 256, 320, 384]
# They are 25% landscape, 75% portrait. With `rect`, 384 becomes 384x288.
rect: [false, true]

# At 384 px, a quarter of the objects are under 17 px, and one in twenty is longer than 136 px.
# P2 helps below 16 px, and P5 above 96 px.
levels: [p3-p5, p3-p4]
width: [0.25, 0.375, 0.5, 0.75, 1.0]
head_width: [0.25, 0.5, 1.0]

attention:
  neck.out.*: [none, se, triplet, lka]
repvgg:  # costs training time only
  backbone.*: [false, true]
tied: [neck.out.*, backbone.*]
