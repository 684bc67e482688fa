# Searches attention after each backbone stage and inside its bottlenecks.

model: [yolo11n, yolox-nano]
imgsz: [64, 96, 128, 160, 224, 320, 416, 512, 640]
attention:
  backbone.*:
    - none
    - eca
    - ca
    - se: {reduction: [4, 16]}
    - triplet: {kernel: [3, 7]}
    - lka: {kernel: [7, 21]}
    - cotnet
  inside.backbone.*:
    - none
    - se
    - cot: {replace: [false, true]}
