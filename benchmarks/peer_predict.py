"""Times Ultralytics in a process without nasyolo. Usage: peer_predict.py MODEL predict|val SOURCE [JSON]."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from ultralytics import YOLO

file, mode, source, *more = sys.argv[1:]
model = YOLO(file, task="detect")
arguments = {"verbose": False, "project": str(Path("peer").resolve())} | json.loads(more[0] if more else "{}")
model.predict(np.zeros((64, 64, 3), np.uint8), verbose=False)  # it loads the file only now
start = time.perf_counter()
if mode == "val":
    model.val(data=source, plots=False, **arguments)
else:
    for _ in model.predict(source, stream=True, **arguments):
        pass
Path("seconds").write_text(str(time.perf_counter() - start))
