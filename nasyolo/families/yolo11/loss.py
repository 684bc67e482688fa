"""YOLO11's loss, on padded targets with ignored regions."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nasyolo.families.detector import Targets, in_ignored_region, rows_at
from nasyolo.families.yolo11.assign import assign, complete_iou
from nasyolo.families.yolo11.upstream import DFLoss

BINS = 16
BOX_GAIN, CLASS_GAIN, BIN_GAIN = 7.5, 0.5, 1.5


def detection_loss(
    sides: Tensor, logits: Tensor, centres: Tensor, strides: Tensor, least_side: int, targets: Targets
) -> Tensor:
    """`sides` is [B, N, 4 × BINS] and `logits` [B, N, classes]; `centres` are in strides."""
    points = centres * strides
    owner, wanted = assign(
        _boxes(sides.detach(), centres) * strides, logits.detach().sigmoid(), points, least_side, targets
    )
    positive, owner = owner >= 0, owner.clamp(min=0)
    scores = torch.zeros_like(logits).scatter(2, targets.labels.gather(1, owner)[..., None], wanted[..., None])
    judged = positive | ~in_ignored_region(points, targets)
    class_loss = (binary_cross_entropy_with_logits(logits, scores, reduction="none").sum(2) * judged).sum()

    columns = sides, centres.expand(len(sides), -1, -1), rows_at(targets.boxes, owner) / strides, wanted
    # The other cells weigh nothing. A CPU leaves them out, where a GPU would have to be waited for.
    sides, centres, boxes, weights = (each[positive] if each.is_cpu else each.flatten(0, 1) for each in columns)
    distances = torch.cat((centres - boxes[:, :2], boxes[:, 2:] - centres), 1)
    box_loss = 1 - complete_iou(_boxes(sides, centres), boxes)
    bin_loss = DFLoss(BINS)(sides.reshape(-1, BINS), distances)[:, 0]
    total = CLASS_GAIN * class_loss + ((BOX_GAIN * box_loss + BIN_GAIN * bin_loss) * weights).sum()
    # Scaled by the batch, as Ultralytics does, so that its learning rates mean the same here.
    return total / wanted.sum().clamp(min=1) * len(logits)


def _boxes(sides: Tensor, centres: Tensor) -> Tensor:
    distances = sides.unflatten(-1, (4, BINS)).softmax(-1) @ torch.arange(BINS, device=sides.device, dtype=sides.dtype)
    return torch.cat((centres - distances[..., :2], centres + distances[..., 2:]), -1)
