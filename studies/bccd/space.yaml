# For bccd, within 8.82 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread.
# A list is a choice, and anything else is fixed.

model: [yolo11n, yolox-nano]  # with --weights FILE, give a file for each, or keep one model

# The images are about 640 px long. Sizes at which stock fits the budget: yolo11n up to 192; yolox-nano up to 320.
imgsz: [192, 224, 320, 448, 640]
# They are 100% landscape. With `rect`, 640 becomes 480x640.
rect: true

# At 640 px, a quarter of the objects are under 93 px, and one in twenty is longer than 178 px.
# P2 helps below 16 px, and P5 above 96 px.
levels: [p3-p5, p3-p4]
width: [0.25, 0.375, 0.5, 0.75, 1.0]
head_width: [0.25, 0.5, 1.0]

attention:
  neck.out.*: [none, se, triplet, lka]
repvgg:  # costs training time only
  backbone.*: [false, true]
tied: [neck.out.*, backbone.*]
