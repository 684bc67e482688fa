# Which stages gain from RepVGG? It folds away, so each candidate deploys as its stock model does.

model: [yolo11n, yolox-nano]
imgsz: [64, 96, 128, 160, 224, 320, 416, 512, 640]
repvgg:
  backbone.*: [false, true]
  neck.stage.*: [false, true]
