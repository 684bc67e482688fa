# Trial 3: yolo11n at 64 px; CoT (kernel 3, reduction 1) on the neck's P4 output; SE (reduction 16) on the neck's P5 output
# 18.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: worse
# 1.60 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 64
attention:
  neck.out.p4:
    cot:
      kernel: 3
      reduction: 1
  neck.out.p5:
    se:
      reduction: 16
