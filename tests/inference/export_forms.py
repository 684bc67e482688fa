"""Exports .pt files with stock Ultralytics, and saves what it predicts from each. Usage: export_forms.py IMAGE FORMS"""

import json
import sys
from pathlib import Path

from ultralytics import YOLO

for name, (file, options) in json.loads(sys.argv[2]).items():
    exported = Path(YOLO(file).export(format="onnx", simplify=False, **{"imgsz": 64} | options)).rename(f"{name}.onnx")
    sources = [sys.argv[1]] * options.get("batch", 1)
    result = YOLO(exported).predict(sources, conf=0.3, iou=0.7, batch=len(sources), verbose=False)[0]
    Path(f"{name}.json").write_text(json.dumps(result.boxes.data.tolist()))
