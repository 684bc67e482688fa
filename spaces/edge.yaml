# The recommended space. It searches pruning, shape, input size, attention and RepVGG together.
# `nasyolo init` writes a smaller space for your data and device.

model: [yolo11n, yolox-nano]  # --weights FILE limits the search to the model in that file

# A smaller network leaves time for a larger input, which gives most of the gain.
imgsz: [64, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640]
rect: true                    # fits the short side to your images, to avoid padding

variants:
  pruned:                     # learns each layer's width; with pretrained weights it is tried first
    prune: fit
    levels: [p3-p5, p3-p4]
  scaled:                     # one factor for all widths
    levels: [p3-p5, p3-p4, p2-p4, p2-p3]  # P2 finds small objects, and P5 large ones
    width: [0.25, 0.375, 0.5, 0.75, 1.0]
    head_width: [0.25, 0.5, 1.0]
    depth: [0.5, 1.0]

attention:
  neck.out.*: [none, se, triplet, lka, cot]
  neck.fuse.*: [none, se, lka]

repvgg:                       # slows training, but adds no latency
  backbone.*: [false, true]
  neck.stage.*: [false, true]

tied: [neck.fuse.*, backbone.*, neck.stage.*]
