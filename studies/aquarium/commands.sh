nasyolo init --data aquarium --budget-ms 11.18 --model yolo11n --out space.yaml
nasyolo search space.yaml --data aquarium --budget-ms 11.18 --weights yolo11n.pt --batch 8 --trials 16 --proxy-epochs 4 --confirm 0 --study study
