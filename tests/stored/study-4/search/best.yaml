# Trial 6: yolo11n at 96 px; CoT (kernel 3, reduction 1) on the neck's P3 and P5 outputs
# 26.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: better
# 2.85 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
attention:
  neck.out.p3:
    cot:
      kernel: 3
      reduction: 1
  neck.out.p5:
    cot:
      kernel: 3
      reduction: 1
