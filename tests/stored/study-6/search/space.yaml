model: yolo11n
imgsz: [64, 96, 128, 160]
attention: {neck.out.*: [none, se, lka, cot]}
variants: {usual: {}, fast: {train: {lr: 0.01}}}
