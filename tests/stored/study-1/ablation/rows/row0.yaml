# Row 0: stock yolo11n at 64 px
model: yolo11n
imgsz: 64
