"""Runs `YOLO.train()` with its defaults, once for each seed, in a process that holds nothing of nasyolo.

Usage: peer_train.py DATA.yaml IMGSZ EPOCHS SEEDS FOLDER. Writes FOLDER/runs.json.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import matplotlib

data, imgsz, epochs, seeds, folder = sys.argv[1:]
settings = Path(folder, "settings")
(settings / "Ultralytics").mkdir(parents=True)
# Without this font Ultralytics would go to the network for one.
shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings / "Ultralytics/Arial.ttf")
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(settings))

from ultralytics import YOLO  # noqa: E402

runs = []
for seed in range(int(seeds)):
    start = time.perf_counter()
    model = YOLO("yolo11n.yaml")
    model.train(data=data, imgsz=int(imgsz), epochs=int(epochs), seed=seed, device="cpu", project=folder)
    runs.append({"seconds": time.perf_counter() - start, "weights": str(model.trainer.best)})
Path(folder, "runs.json").write_text(json.dumps(runs))
