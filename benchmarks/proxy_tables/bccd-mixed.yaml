model: [yolo11n, yolox-nano]
imgsz: [64, 64x96, 96, 96x128, 128]
attention:
  backbone.p3: [none, se]
  neck.out.p3: [none, se, triplet, {lka: {kernel: 7}}, cot]
  neck.out.p4: [none, se, triplet, {lka: {kernel: 7}}, cot]
repvgg:
  neck.stage.*: [false, true]
tied: [neck.stage.*]
