# Searches which stages gain from RepVGG. RepVGG adds no latency.

model: [yolo11n, yolox-nano]
imgsz: [64, 96, 128, 160, 224, 320, 416, 512, 640]
repvgg:
  backbone.*: [false, true]
  neck.stage.*: [false, true]
