# Trial 6: yolo11n at 96 px; LKA (kernel 21) on the neck's P5 output; trained with lr 0.01
# 25.0 mAP after 200 epochs
# The mean of 2 fresh seeds; against stock: better
# 2.55 ms on CPU (AMD EPYC), onnxruntime, fp32, 1 thread
model: yolo11n
imgsz: 96
attention:
  neck.out.p5:
    lka:
      kernel: 21
train:
  lr: 0.01
