model: yolo11n
imgsz: 64x96
attention:
  neck.out.*: [none, se, eca, cbam, ca, triplet, {lka: {kernel: 7}}, cot]
tied: [neck.out.*]
