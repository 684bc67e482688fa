model: yolo11n
imgsz: [64, 96, 128]
levels: [p3-p5, p3-p4]
width: [0.5, 1.0]
rect: [false, true]
attention: {neck.out.*: [none, se]}
