model: yolo11n
imgsz: [96, 128]
prune: [none, fit]
