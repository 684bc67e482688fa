"""Builds networks, and reads and writes them. This file names the parts of a model folder, and imports no torch."""

import contextlib
import json
from pathlib import Path
from typing import Any

from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text

# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES, SEEN_IMAGES, FLOAT_ONNX = "curves.png", "predictions.jpg", "images.json", "model-fp32.onnx"
# The tensors of an ONNX file, named as in Ultralytics' exports.
INPUT, OUTPUT = "images", "output0"


def stored_metrics(folder: Path) -> dict[str, Any]:
    """Return the contents of a model folder's metrics.json, or an empty dict if it cannot be read."""
    with contextlib.suppress(InputError, ValueError):
        if isinstance(metrics := json.loads(read_text(folder / METRICS)), dict):
            return metrics
    return {}
