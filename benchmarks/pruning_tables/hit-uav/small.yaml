model: yolo11n
imgsz: 128
