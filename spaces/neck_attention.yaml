# Which attention belongs on the neck, where does RepVGG help, and at what input size?
# A list is a choice, and anything else is fixed.

model: [yolo11n, yolox-nano]  # with --weights FILE, give a file for each, or keep one model

# Sizes at which the stock model already misses the budget are left out of the search.
imgsz: [64, 96, 128, 160, 224, 320, 416, 512, 640]

attention:
  neck.out.*:                 # what the head receives; P3, P4 and P5 each choose for themselves
    - none
    - se: {reduction: [4, 8, 16]}
    - triplet: {reduction: [none, 4, 8, 16], kernel: [3, 7]}
    - lka: {kernel: [7, 21]}
    - cot: {reduction: [1, 4], kernel: [3, 5]}
  neck.fuse.*:                # the resampled features, just before they are joined
    - none
    - se
    - lka: {kernel: [7, 21]}

repvgg:                       # costs training time only: it folds away before deployment
  backbone.*: [false, true]
  neck.stage.*: [false, true]

tied: [neck.fuse.*, backbone.*, neck.stage.*]
