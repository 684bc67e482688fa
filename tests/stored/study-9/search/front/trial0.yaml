# Trial 0: stock yolo11n at 64 px in int8
# 27.4 mAP after 8 epochs
# The mean of 2 fresh seeds
# 1.10 ms on CPU (AMD EPYC), onnxruntime, int8, 1 thread
model: yolo11n
imgsz: 64
precision: int8
