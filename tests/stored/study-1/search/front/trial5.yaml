# Trial 5: yolo11n at 64 px; LKA (kernel 21) on the neck's P3 output; SE (reduction 16) on the neck's P5 output
# 18.0 mAP after 100 epochs
# One seed, not confirmed
# 1.60 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 64
attention:
  neck.out.p3:
    lka:
      kernel: 21
  neck.out.p5:
    se:
      reduction: 16
