"""Distillation: at each level, a student learns the features that a teacher's head receives.

Features are compared by correlation, as in PKD (Cao et al., 2022), and through the best linear map from one network's
channels to the other's. So the teacher may have any family, shape, input size and classes.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Detector
from nasyolo.families.shape import STOCK
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture
from nasyolo.space.size import STRIDE, Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import move_model

# The weight of the distillation loss, as a multiple of the detection loss.
GAIN = 4.0
RIDGE = 0.01
MAX_UPSCALE = 2
# A model teaches its pruned self only near the input size that it was trained at.
MAX_SIZE_RATIO = 1.25
PARENT, NO_TEACHER = "parent", "none"


def find_teacher(word: str | None, student: Architecture) -> TrainedModel | Architecture | None:
    """Return the teacher that `--teacher` names. An Architecture is a teacher that must be trained first."""
    if word is None or word.lower() == NO_TEACHER:
        return None
    if word.lower() == PARENT:
        return student.stock()
    if not (path := Path(word).expanduser()).exists():
        raise InputError(f"--teacher {word}: no such file. It takes {PARENT}, a model folder or a .pt or .pth file.")
    return TrainedModel.load_any(path, student.imgsz)


def teacher_identity(teacher: TrainedModel | Architecture | None) -> str | None:
    if not isinstance(teacher, TrainedModel):
        return PARENT if teacher else None
    values = (tensor.numpy().tobytes() for tensor in teacher.network.state_dict().values())
    return hashlib.sha256(b"".join(values)).hexdigest()


def can_teach(weights: Path, student: Architecture, classes: Sequence[str]) -> bool:
    """Return whether a pruned network's starting weights already do its task. A weaker teacher would hold it back."""
    checkpoint = read_checkpoint(weights)
    levels = (checkpoint.own.shape if checkpoint.own else STOCK).levels
    if not checkpoint.size or checkpoint.other_activation or student.shape.levels != levels:
        return False
    sides = max(checkpoint.size), max(student.imgsz)
    return set(checkpoint.classes) == set(classes) and max(sides) <= MAX_SIZE_RATIO * min(sides)


class Teacher:
    is_capturable = False  # its solver waits for the device

    def __init__(self, model: TrainedModel, size: Size, device: torch.device) -> None:
        self.network = move_model(folded(model.network), device)
        # Resize the student's images, so that the teacher sees objects at the scale that it was trained at.
        scale = min(MAX_UPSCALE, max(model.architecture.imgsz) / max(size))
        self.size = [STRIDE * max(1, round(side * scale / STRIDE)) for side in size]

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Any:
        return self.network.features(interpolate(images, self.size, mode="bilinear"))

    def add_loss(self, loss: Tensor, features: Mapping[int, Tensor], maps: list[Tensor], lesson: Any) -> Tensor:
        """Add to the detection loss, given the student's features and maps, and what calling the teacher gave."""
        return with_distillation(loss, features, lesson)


class SelfTeacher(Teacher):
    """The model that a pruned network starts from. With the same cells and classes, it gives soft labels."""

    is_capturable = True

    def __init__(self, network: Detector, device: torch.device) -> None:
        self.network = move_model(folded(network, to_teach=True), device)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Any:
        return self.network.maps(images)

    def add_loss(self, loss: Tensor, features: Mapping[int, Tensor], maps: list[Tensor], lesson: Any) -> Tensor:
        return loss + self.network.imitation_loss(maps, lesson)


def with_distillation(loss: Tensor, student: Mapping[int, Tensor], teacher: Mapping[int, Tensor]) -> Tensor:
    """Add the distillation loss. It is scaled by the detection loss, so one gain suits every family and dataset."""
    gaps = []
    for level in student.values():
        nearest = min(teacher.values(), key=lambda features: abs(math.log(features.shape[3] / level.shape[3])))
        gaps.append(_residual_variance(level.float(), interpolate(nearest.float(), level.shape[2:], mode="bilinear")))
    return loss + GAIN * loss.detach() * torch.stack(gaps).mean()


def _residual_variance(student: Tensor, teacher: Tensor) -> Tensor:
    x, y = _standardise(student), _standardise(teacher)
    # The linear map is at its optimum, so no gradient needs to flow through it.
    with torch.no_grad():
        gram = x.T @ x / len(x)
        gram.diagonal().add_(RIDGE + x.shape[1] / len(x))
        mapping = torch.linalg.solve_ex(gram, x.T @ y / len(x)).result
    return (x @ mapping - y).square().mean()


def _standardise(features: Tensor) -> Tensor:
    cells = features.permute(0, 2, 3, 1).flatten(0, 2)
    centred = cells - cells.mean(0)
    return centred * (centred.square().mean(0) + 1e-6).rsqrt()
