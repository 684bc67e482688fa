"""Writes a `.pt` that stock Ultralytics loads. It names only classes of torch and Ultralytics."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Detector
from nasyolo.families.yolo11.upstream import Detect, DetectionModel
from nasyolo.models import FORMAT
from nasyolo.models.checkpoint import OURS
from nasyolo.models.folder import TrainedModel
from nasyolo.utils.errors import InputError

# `YOLO.train` builds a new network from these layers. It stops at this one, and shows its name.
NO_TRAINING = "This network is not a stock one, and Ultralytics cannot build it. Fine-tune it with `nasyolo train`."


class Body(nn.Module):
    def __init__(self, deployed: Detector) -> None:
        super().__init__()
        self.network = deployed

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.network.distances_and_logits(self.network.maps(images))


def save_for_ultralytics(trained: TrainedModel, file: Path) -> Any:
    """Write the file, and return the Ultralytics model in it."""
    deployed, size = folded(trained.network), trained.architecture.imgsz
    model = _detection_model(deployed)
    model.names = dict(enumerate(trained.classes))
    ours = {
        "format": FORMAT,
        "architecture": trained.architecture.to_yaml(),
        "classes": list(trained.classes),
        "conf": trained.conf,
        "state": dict(deployed.state_dict()),  # the model's own tensors, so they are stored once
    }
    arguments = {"task": "detect", "imgsz": size.width if size.is_square else list(size)}
    with file.open("wb") as content:
        torch.save({"model": model, "train_args": arguments, OURS: ours}, content)
    return model


def _detection_model(deployed: Detector) -> Any:
    """Return the traced network, followed by Ultralytics' own head, which here only decodes the boxes."""
    try:
        body = fx.symbolic_trace(Body(deployed))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"torch.fx cannot trace a block of yours ({error}). Export this model as ONNX.") from None
    levels = len(deployed.strides)
    head = Detect(deployed.classes, reg_max=1, ch=[1] * levels)
    head.cv2 = nn.ModuleList(fx.symbolic_trace(lambda x: x[:, :4]) for _ in range(levels))
    head.cv3 = nn.ModuleList(fx.symbolic_trace(lambda x: x[:, 4:]) for _ in range(levels))
    model = DetectionModel.__new__(DetectionModel)  # its constructor builds only what a YAML file can describe
    nn.Module.__init__(model)
    model.model = nn.Sequential(nn.Sequential(body), head)  # a copy of a traced module would lose the attributes below
    for index, layer in enumerate(model.model):
        layer.i, layer.f, layer.type = index, -1, type(layer).__name__
    model.stride = head.stride = torch.tensor(deployed.strides, dtype=torch.float32)
    model.save, model.inplace, model.task, model.nc = [], True, "detect", deployed.classes
    model.yaml = {"nc": deployed.classes, "channels": 3, "backbone": [[-1, 1, NO_TRAINING, []]], "head": []}
    return model.eval()
