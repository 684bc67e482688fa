nasyolo init --data hit-uav --budget-ms 9 --out space.yaml
nasyolo search space.yaml --data hit-uav --budget-ms 9 --weights none --batch 8 --trials 24 --proxy-epochs 4 --confirm 0 --study study
