"""YOLOX's loss."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from nasyolo.families.detector import Targets, gather_rows, in_ignored_region
from nasyolo.families.yolox.simota import Grids, assign, iou

BOX_GAIN = 5.0
# No loss limits the box size of a background cell, and an infinite one would turn every gradient to NaN.
MAX_LOG_SIZE = 12.0


def corner_boxes(raw: Tensor, corners: Tensor, strides: Tensor) -> Tensor:
    centres, halves = (raw[..., :2] + corners) * strides, raw[..., 2:4].clamp(max=MAX_LOG_SIZE).exp() * strides / 2
    return torch.cat((centres - halves, centres + halves), 2)


def detection_loss(
    raw: Tensor, corners: Tensor, strides: Tensor, grids: Grids, targets: Targets, *, with_l1: bool
) -> Tensor:
    """Return the mean loss for a positive cell. `raw` is [B, N, 5 + classes]."""
    boxes = corner_boxes(raw, corners, strides)
    cells, matched, overlap = assign(boxes, raw[..., 4:], grids, targets)
    positive, matched = (matched >= 0).float(), matched.clamp(min=0)
    truth, rows = gather_rows(targets.boxes, matched), gather_rows(raw, cells)

    losses = BOX_GAIN * (1 - iou(gather_rows(boxes, cells).permute(2, 0, 1), truth.permute(2, 0, 1)) ** 2)
    labels = targets.labels.gather(1, matched)
    scores = torch.zeros_like(rows[..., 5:]).scatter(2, labels[..., None], overlap[..., None])
    losses = losses + cross_entropy(rows[..., 5:], scores, reduction="none").sum(2)
    if with_l1:
        low, high = (truth / strides[cells]).chunk(2, 2)
        offsets = torch.cat(((low + high) / 2 - corners[cells], (high - low + 1e-8).log()), 2)
        losses = losses + (rows[..., :4] - offsets).abs().sum(2)

    is_object = torch.zeros_like(raw[..., 4]).scatter(1, cells, positive)
    counted = (is_object > 0) | ~in_ignored_region((corners + 0.5) * strides, targets)
    objectness = cross_entropy(raw[..., 4], is_object, reduction="none") * counted
    return ((losses * positive).sum() + objectness.sum()) / positive.sum().clamp(min=1)


def imitation_loss(raw: Tensor, teacher: Tensor) -> Tensor:
    """Return the objectness loss on the teacher's scores, and the class and box losses where it sees an object."""
    is_object = teacher[..., 4].sigmoid()
    classes = cross_entropy(raw[..., 5:], teacher[..., 5:].sigmoid(), reduction="none").sum(2)
    losses = classes + (raw[..., :4] - teacher[..., :4]).abs().sum(2)
    objectness = cross_entropy(raw[..., 4], is_object, reduction="sum")
    return ((losses * is_object).sum() + objectness) / is_object.sum().clamp(min=1)
