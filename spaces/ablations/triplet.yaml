# Compares Triplet's positions, reductions and branches in YOLO11s with SE and CBAM.

model: yolo11s
imgsz: 640
start: published
variants:
  stock: {}
  SE: {attention: {neck.out.*: se}}
  CBAM: {attention: {neck.out.*: cbam}}
  Triplet: {attention: {neck.out.*: &triplet {triplet: {reduction: 16}}}}
  on neck stages: {attention: {neck.stage.*: *triplet}}
  in bottlenecks: {attention: {inside.*: *triplet}}
  reduction 8: {attention: {neck.out.*: {triplet: {reduction: 8}}}}
  reduction 4: {attention: {neck.out.*: {triplet: {reduction: 4}}}}
  without C: {attention: {neck.out.*: {triplet: {branches: hw}}}}
  without H: {attention: {neck.out.*: {triplet: {reduction: 16, branches: cw}}}}
  without W: {attention: {neck.out.*: {triplet: {reduction: 16, branches: ch}}}}
train: {optimizer: sgd, lr: 0.01, epochs: 100, batch: 16}
