# Trial 1: yolo11n at 64 px; SE (reduction 16) on the neck's P3 output
# 17.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: better
# 1.30 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 64
attention:
  neck.out.p3:
    se:
      reduction: 16
