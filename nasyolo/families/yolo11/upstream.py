"""The one place that imports Ultralytics, with the side effects of that import held in."""

import os
import tempfile
from unittest import mock

import cv2
import torch
from PIL import Image

_unpatched = torch.save, Image.open
_threads = torch.get_num_threads(), cv2.getNumThreads()

# Ultralytics reads these once, at import. Its own changes to the environment are undone with ours.
with (
    tempfile.TemporaryDirectory() as _settings,
    mock.patch.dict(
        os.environ, YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=_settings
    ),
):
    from ultralytics.nn.modules import C2PSA, SPPF, Bottleneck, C3k2, Conv, DWConv
    from ultralytics.utils.loss import DFLoss
    from ultralytics.utils.metrics import bbox_iou

torch.save, Image.open = _unpatched
torch.set_num_threads(_threads[0])
cv2.setNumThreads(_threads[1])

__all__ = ["C2PSA", "SPPF", "Bottleneck", "C3k2", "Conv", "DFLoss", "DWConv", "bbox_iou"]
