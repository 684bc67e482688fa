model: yolo11n
imgsz: 64
attention: {neck.out.p3: [none, se, lka]}
