"""Times Ultralytics' `predict` in a process without nasyolo. Usage: peer_predict.py MODEL.onnx FOLDER."""

import sys
import time
from pathlib import Path

import numpy as np
from ultralytics import YOLO

model = YOLO(sys.argv[1], task="detect")
model.predict(np.zeros((64, 64, 3), np.uint8), verbose=False)  # it loads the file only now
start = time.perf_counter()
for _ in model.predict(sys.argv[2], save=True, stream=True, verbose=False, project=str(Path("peer").resolve())):
    pass
Path("seconds").write_text(str(time.perf_counter() - start))
