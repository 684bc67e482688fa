"""Exports a .pt with stock Ultralytics, in fp32 and, if it is given data, in int8."""

import shutil
import sys

from ultralytics import YOLO

weights, data, *sides = sys.argv[1:]
# ONNX Runtime folds the constants that `simplify` would, which needs another package.
for name, options in ({"fp32": {}} | ({"int8": {"quantize": 8, "data": data}} if data else {})).items():
    file = YOLO(weights).export(format="onnx", imgsz=list(map(int, sides)), simplify=False, **options)
    shutil.move(file, f"{name}.onnx")
