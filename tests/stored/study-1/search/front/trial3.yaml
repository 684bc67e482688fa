# Trial 3: yolo11n at 96 px; SE (reduction 16) on the neck's P3 and P5 outputs
# 26.0 mAP after 100 epochs
# One seed, not confirmed
# 2.85 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
attention:
  neck.out.p3:
    se:
      reduction: 16
  neck.out.p5:
    se:
      reduction: 16
