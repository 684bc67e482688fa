# Trial 5: yolo11n (P3-P4, width 0.5) at 128 px; SE (reduction 16) on the neck's P3 output
# 33.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: better
# 1.24 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 128
levels: p3-p4
width: 0.5
attention:
  neck.out.p3:
    se:
      reduction: 16
