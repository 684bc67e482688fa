nasyolo init --data bccd --budget-ms 8.82 --out space.yaml
nasyolo search space.yaml --data bccd --budget-ms 8.82 --weights none --batch 8 --trials 16 --proxy-epochs 8 --confirm 0 --study study
