# Searches attention in the neck, RepVGG and the input size.
# A list is a choice, and any other value is fixed.

model: [yolo11n, yolox-nano]  # --weights FILE limits the search to the model in that file

# The search skips sizes at which the stock model misses the budget.
imgsz: [64, 96, 128, 160, 224, 320, 416, 512, 640]

attention:
  neck.out.*:                 # before the head; P3, P4 and P5 are separate choices
    - none
    - se: {reduction: [4, 8, 16]}
    - triplet: {reduction: [none, 4, 8, 16], kernel: [3, 7]}
    - lka: {kernel: [7, 21]}
    - cot: {reduction: [1, 4], kernel: [3, 5]}
  neck.fuse.*:                # the resampled features, before concatenation
    - none
    - se
    - lka: {kernel: [7, 21]}

repvgg:                       # slows training, but adds no latency
  backbone.*: [false, true]
  neck.stage.*: [false, true]

tied: [neck.fuse.*, backbone.*, neck.stage.*]
