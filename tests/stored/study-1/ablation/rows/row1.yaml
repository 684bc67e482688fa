# Row 1: yolo11n at 64 px; SE (reduction 16) on the neck's P3 output
model: yolo11n
imgsz: 64
attention:
  neck.out.p3:
    se:
      reduction: 16
