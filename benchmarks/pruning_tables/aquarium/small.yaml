model: yolo11n
imgsz: 128x96
