"""Imports Ultralytics offline and undoes the side effects of that import. No other module may import it."""

import os
import tempfile
from unittest import mock

import cv2
import torch
from PIL import Image

_unpatched = torch.save, Image.open
_threads = torch.get_num_threads(), cv2.getNumThreads()

# Ultralytics reads these once, at import. Leaving the block also undoes its changes to the environment.
with (
    tempfile.TemporaryDirectory() as _settings,
    mock.patch.dict(
        os.environ, YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=_settings
    ),
):
    from ultralytics.nn.modules import Detect
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.loss import DFLoss
    from ultralytics.utils.metrics import bbox_iou

torch.save, Image.open = _unpatched
torch.set_num_threads(_threads[0])
cv2.setNumThreads(_threads[1])

__all__ = ["DFLoss", "Detect", "DetectionModel", "as_exported", "bbox_iou"]


def as_exported(model: str, classes: int) -> torch.nn.Module:
    """Return Ultralytics' own untrained network, set up as its exporter does for ONNX."""
    name, _, end_to_end = model.partition("-")
    network = DetectionModel(f"{name}.yaml", nc=classes, verbose=False).eval()
    network.end2end = bool(end_to_end)
    network.fuse(verbose=False)
    for module in network.modules():
        module.forward = getattr(module, "forward_split", module.forward)
    network.model[-1].export, network.model[-1].format = True, "onnx"
    return network.requires_grad_(False)
