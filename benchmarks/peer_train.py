"""Runs `YOLO.train()` once, in a process without nasyolo, and writes its time to PROJECT/run.json.

Usage: peer_train.py MODEL THREADS ARGUMENTS. The last is JSON, and THREADS is 0 to leave them to Ultralytics.
"""

import json
import sys
import time
from pathlib import Path

from ultralytics import YOLO  # isort: skip  # first, as it sets the number of threads for torch
import torch

name, threads, arguments = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
start = time.perf_counter()
model = YOLO(name)
if threads:
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(threads))
model.train(**arguments)
run = {"seconds": time.perf_counter() - start, "weights": str(model.trainer.best)}
Path(arguments["project"], "run.json").write_text(json.dumps(run))
