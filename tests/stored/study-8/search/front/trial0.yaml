# Trial 0: stock yolo11n at 64 px
# 16.0 mAP after 200 epochs
# The mean of 2 fresh seeds
# 1.00 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 64
