# Trial 7: yolo11n at 64 px; LKA (kernel 21) on the neck's P3 and P5 outputs; SE (reduction 16) on the neck's P4 output; trained with lr 0.01
# 19.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: worse
# 1.90 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 64
attention:
  neck.out.p3:
    lka:
      kernel: 21
  neck.out.p4:
    se:
      reduction: 16
  neck.out.p5:
    lka:
      kernel: 21
train:
  lr: 0.01
