"""YOLOX's loss."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from nasyolo.families.detector import Targets, in_ignored_region, rows_at
from nasyolo.families.yolox.simota import Levels, assign, iou

BOX_GAIN = 5.0
# Nothing holds a background cell's size down, and an infinite one would turn every gradient to NaN.
LARGEST_LOG_SIZE = 12.0


def corner_boxes(raw: Tensor, corners: Tensor, strides: Tensor) -> Tensor:
    centres, halves = (raw[..., :2] + corners) * strides, raw[..., 2:4].clamp(max=LARGEST_LOG_SIZE).exp() * strides / 2
    return torch.cat((centres - halves, centres + halves), 2)


def detection_loss(
    raw: Tensor, corners: Tensor, strides: Tensor, levels: Levels, targets: Targets, *, with_l1: bool
) -> Tensor:
    """`raw` is [B, N, 5 + classes]."""
    boxes = corner_boxes(raw, corners, strides)
    cells, owner, overlap = assign(boxes, raw[..., 4:], levels, targets)
    positive, owner = (owner >= 0).float(), owner.clamp(min=0)
    wanted, own = rows_at(targets.boxes, owner), rows_at(raw, cells)

    each = BOX_GAIN * (1 - iou(rows_at(boxes, cells).permute(2, 0, 1), wanted.permute(2, 0, 1)) ** 2)
    scores = torch.zeros_like(own[..., 5:]).scatter(2, targets.labels.gather(1, owner)[..., None], overlap[..., None])
    each = each + cross_entropy(own[..., 5:], scores, reduction="none").sum(2)
    if with_l1:
        low, high = (wanted / strides[cells]).chunk(2, 2)
        offsets = torch.cat(((low + high) / 2 - corners[cells], (high - low + 1e-8).log()), 2)
        each = each + (own[..., :4] - offsets).abs().sum(2)

    is_object = torch.zeros_like(raw[..., 4]).scatter(1, cells, positive)
    judged = (is_object > 0) | ~in_ignored_region((corners + 0.5) * strides, targets)
    objectness = cross_entropy(raw[..., 4], is_object, reduction="none") * judged
    return ((each * positive).sum() + objectness.sum()) / positive.sum().clamp(min=1)
