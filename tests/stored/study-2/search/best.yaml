# Trial 5: yolo11n at 96 px; SE (reduction 16) on the neck's P4 output
# 25.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: better
# 2.55 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
attention:
  neck.out.p4:
    se:
      reduction: 16
