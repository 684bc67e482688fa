"""What timing, training and deploying all need of a finished network: runtimes, NMS and metrics. No torch."""

import contextlib
import json
from pathlib import Path
from typing import Any

from nasyolo.errors import InputError
from nasyolo.files import read_text

# The files of a model folder.
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"
CURVES, SAMPLES, SEEN_IMAGES, FLOAT_ONNX = "curves.png", "predictions.jpg", "images.json", "model-fp32.onnx"
# What COCO's metrics count in an image.
COCO_DETECTIONS = 100


def stored_metrics(folder: Path) -> dict[str, Any]:
    """Empty unless it is a finished model's folder."""
    with contextlib.suppress(InputError, ValueError):
        if isinstance(metrics := json.loads(read_text(folder / METRICS)), dict):
            return metrics
    return {}
