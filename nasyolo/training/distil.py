"""Distillation: a student learns to hold, at each level, what a teacher's head receives.

Features are compared by correlation, as in PKD (Cao et al., 2022), and through the best linear map from one network's
channels to the other's. So the teacher may have any family, shape, input size and classes.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from nasyolo.blocks.layers import folded
from nasyolo.models.folder import TrainedModel
from nasyolo.space.size import STRIDE, Size
from nasyolo.utils.hardware import placed

# On the share of the teacher's features that is left unexplained, as a multiple of the detection loss.
GAIN = 4.0
RIDGE = 0.01
MOST_ENLARGED = 2


class Teacher:
    def __init__(self, model: TrainedModel, size: Size, device: torch.device) -> None:
        self.network = placed(folded(model.network), device)
        # It sees objects at the scale that it was trained at, as far as enlarging the student's images makes sense.
        scale = min(MOST_ENLARGED, max(model.architecture.imgsz) / max(size))
        self.size = [STRIDE * max(1, round(side * scale / STRIDE)) for side in size]

    @torch.no_grad()
    def features(self, images: Tensor) -> dict[int, Tensor]:
        return self.network.features(interpolate(images, self.size, mode="bilinear"))


def with_distillation(loss: Tensor, student: Mapping[int, Tensor], teacher: Mapping[int, Tensor]) -> Tensor:
    """Tied to the detection loss, so that one gain suits both families and every dataset."""
    gaps = []
    for own in student.values():
        nearest = min(teacher.values(), key=lambda each: abs(math.log(each.shape[3] / own.shape[3])))
        gaps.append(_unexplained(own.float(), interpolate(nearest.float(), own.shape[2:], mode="bilinear")))
    return loss + GAIN * loss.detach() * torch.stack(gaps).mean()


def _unexplained(student: Tensor, teacher: Tensor) -> Tensor:
    x, y = _standardised(student), _standardised(teacher)
    # At its optimum the map's own change adds nothing to the gradient.
    with torch.no_grad():
        gram = x.T @ x / len(x)
        gram.diagonal().add_(RIDGE + x.shape[1] / len(x))
        mapping = torch.linalg.solve_ex(gram, x.T @ y / len(x)).result
    return (x @ mapping - y).square().mean()


def _standardised(features: Tensor) -> Tensor:
    cells = features.permute(0, 2, 3, 1).flatten(0, 2)
    centred = cells - cells.mean(0)
    return centred * (centred.square().mean(0) + 1e-6).rsqrt()
