model: yolo11n
imgsz: [64, 96, 128]
attention: {neck.out.*: [none, se, lka, cot]}
