# Trial 11: yolo11n at 96 px; LKA (kernel 21) on the neck's P3 output
# 25.0 mAP after 100 epochs
# One seed, not confirmed
# 2.55 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
attention:
  neck.out.p3:
    lka:
      kernel: 21
