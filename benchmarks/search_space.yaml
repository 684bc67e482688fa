# For search.py. Inputs are square, because Ultralytics trains on no others.
model: yolo11n
imgsz: [64, 96, 128, 160, 192, 256]
levels: [p3-p5, p3-p4]
width: [0.25, 0.5, 0.75, 1.0]
head_width: [0.5, 1.0]
attention:
  neck.out.*: [none, se, triplet, lka, cot]
