# Trial 0: stock yolo11n at 96 px
# 24.0 mAP after 100 epochs
# One seed, not confirmed
# 2.25 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
