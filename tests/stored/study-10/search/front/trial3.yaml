# Trial 3: stock yolo11n at 160x128 px in int8
# 20.1 mAP after 11 epochs
# One seed, not confirmed
# 3.58 ms on CPU (AMD EPYC), onnxruntime, int8, 1 thread
model: yolo11n
imgsz: 160x128
precision: int8
