# Trial 0: stock yolo11n at 96 px
# 24.0 mAP after 200 epochs
# The mean of 2 fresh seeds
# 2.25 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
