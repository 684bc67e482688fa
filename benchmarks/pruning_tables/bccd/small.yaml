model: yolo11n
imgsz: 96x128
