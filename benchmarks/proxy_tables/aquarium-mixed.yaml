model: yolo11n
imgsz: [96, 96x128, 128x96, 128]
attention:
  backbone.p3: [none, se]
  neck.out.p3: [none, se, triplet, {lka: {kernel: 7}}, cot]
  neck.out.p4: [none, se, triplet, {lka: {kernel: 7}}, cot]
repvgg:
  neck.stage.*: [false, true]
tied: [neck.stage.*]
