# Trial 4: stock yolo11n at 128 px in int8
# 16.8 mAP after 11 epochs
# One seed, not confirmed
# 2.86 ms on CPU (AMD EPYC), onnxruntime, int8, 1 thread
model: yolo11n
imgsz: 128
precision: int8
