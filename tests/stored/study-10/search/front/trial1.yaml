# Trial 1: stock yolo11n at 160 px in int8
# 20.9 mAP after 6 epochs
# The mean of 2 fresh seeds; against your model: worse
# 5.26 ms on CPU (AMD EPYC), onnxruntime, int8, 1 thread
model: yolo11n
imgsz: 160
precision: int8
