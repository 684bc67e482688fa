# Trial 5: stock yolo11n at 128x96 px in int8
# 16.1 mAP after 11 epochs
# One seed, not confirmed
# 2.57 ms on CPU (AMD EPYC), onnxruntime, int8, 1 thread
model: yolo11n
imgsz: 128x96
precision: int8
