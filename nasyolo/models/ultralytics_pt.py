"""Writes a `.pt` that stock Ultralytics loads. It names only classes of torch and Ultralytics."""

import copy
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Detector
from nasyolo.families.yolo11.upstream import Detect, DetectionModel
from nasyolo.models import FORMAT
from nasyolo.models.checkpoint import OURS
from nasyolo.models.folder import TrainedModel
from nasyolo.utils.errors import InputError

# `YOLO.train` builds a new network from these layers. It stops at this one, and shows its name.
NO_TRAINING = "This network is not a stock one, and Ultralytics cannot build it. Fine-tune it with `nasyolo train`."


class Part(nn.Module):
    def __init__(self, deployed: Detector, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.network, self.function = deployed, function

    def forward(self, x: Any) -> Any:
        return self.function(x)


def save_for_ultralytics(trained: TrainedModel, file: Path) -> Any:
    """Write the file, and return an Ultralytics model that gives its raw output."""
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
    saved = model if MODELS[trained.architecture.model].uses_nms else _end_to_end(model)
    with file.open("wb") as content:
        torch.save({"model": saved, "train_args": arguments, OURS: ours}, content)
    return model


def _end_to_end(model: Any) -> Any:
    """Return a copy with only a one-to-one head, which Ultralytics then runs without NMS."""
    head = (copied := copy.deepcopy(model)).model[-1]
    head.one2one_cv2, head.one2one_cv3, head.cv2, head.cv3 = head.cv2, head.cv3, None, None
    return copied


def _detection_model(deployed: Detector) -> Any:
    """Return the traced network in Ultralytics' frame. Its trackers take the inputs of `Detect` as appearance."""

    def traced(function: Callable[[Any], Any]) -> nn.Module:
        try:
            part = fx.symbolic_trace(Part(deployed, function))
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"torch.fx cannot trace a block of yours ({error}). Export this model as ONNX.") from None
        part.graph.eliminate_dead_code()
        return nn.Sequential(fx.GraphModule(part, part.graph))  # a copy of a bare one would lose its attributes

    def branch(level: int, output: int) -> nn.Module:
        return traced(lambda feature: deployed.distances_and_logits(level, feature)[output])

    levels = deployed.levels.detecting
    head = Detect(deployed.classes, reg_max=1, ch=[1] * len(levels))
    head.cv2, head.cv3 = (nn.ModuleList(branch(level, output) for level in levels) for output in (0, 1))
    body = traced(lambda images: list(deployed.features(images).values()))
    model = DetectionModel.__new__(DetectionModel)  # its constructor builds only what a YAML file can describe
    nn.Module.__init__(model)
    model.model = nn.Sequential(body, *(traced(itemgetter(index)) for index in range(len(levels))), head)
    sources = [-1, *[0] * len(levels), list(range(1, len(levels) + 1))]
    for index, (layer, source) in enumerate(zip(model.model, sources, strict=True)):
        layer.i, layer.f, layer.type = index, source, type(layer).__name__
    model.stride = head.stride = torch.tensor(deployed.strides, dtype=torch.float32)
    model.save, model.inplace, model.task, model.nc = list(range(len(levels) + 1)), True, "detect", deployed.classes
    model.yaml = {"nc": deployed.classes, "channels": 3, "backbone": [[-1, 1, NO_TRAINING, []]], "head": []}
    return model.eval()
