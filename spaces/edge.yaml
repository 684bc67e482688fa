# The space that we recommend: shape, input size, attention and RepVGG together.
# `nasyolo init` writes a shorter one that suits your data and your device.

model: [yolo11n, yolox-nano]  # with --weights FILE, give a file for each, or keep one model

# A smaller network pays for a larger input, which is where most of the gain comes from.
imgsz: [64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640]
rect: true                    # the short side fits your images, so that no time goes on padding

levels: [p3-p5, p3-p4, p2-p4, p2-p3]  # P2 finds small objects, and P5 large ones
width: [0.25, 0.375, 0.5, 0.75, 1.0]
head_width: [0.25, 0.5, 1.0]
depth: [0.5, 1.0]

attention:
  neck.out.*: [none, se, triplet, lka, cot]
  neck.fuse.*: [none, se, lka]

repvgg:                       # costs training time only: it folds away before deployment
  backbone.*: [false, true]
  neck.stage.*: [false, true]

tied: [neck.fuse.*, backbone.*, neck.stage.*]
