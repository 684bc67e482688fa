"""YOLO11's loss: Ultralytics' assignment and box terms, on padded targets with ignored regions."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nasyolo.models.detector import Targets, in_ignored_region
from nasyolo.models.yolo11.upstream import BboxLoss, TaskAlignedAssigner

BINS = 16
BOX_GAIN, CLASS_GAIN, BIN_GAIN = 7.5, 0.5, 1.5


def detection_loss(
    sides: Tensor, logits: Tensor, centres: Tensor, strides: Tensor, level_strides: tuple[int, ...], targets: Targets
) -> Tensor:
    """`sides` is [B, N, 4 × BINS] and `logits` [B, N, classes]; `centres` are in strides."""
    batch, cells, classes = logits.shape
    bins = torch.arange(BINS, device=sides.device, dtype=sides.dtype)
    distances = sides.view(batch, cells, 4, BINS).softmax(3) @ bins
    boxes = torch.cat((centres - distances[..., :2], centres + distances[..., 2:]), 2)

    assign = TaskAlignedAssigner(min(10, cells), classes, alpha=0.5, beta=6.0, stride=list(level_strides))
    counted = targets.counted[..., None]
    _, wanted_boxes, wanted_scores, positive, _ = assign(
        logits.detach().sigmoid(),
        boxes.detach() * strides,
        centres * strides,
        targets.labels[..., None],
        targets.boxes * counted,
        counted.float(),
    )
    total = wanted_scores.sum().clamp(min=1)
    judged = positive | ~in_ignored_region(centres * strides, targets)
    class_loss = (binary_cross_entropy_with_logits(logits, wanted_scores, reduction="none").sum(2) * judged).sum()
    box_loss, bin_loss = BboxLoss(BINS)(
        sides, boxes, centres, wanted_boxes / strides, wanted_scores, total, positive, None, strides
    )
    # Scaled by the batch, as Ultralytics does, so that its learning rates mean the same here.
    return (BOX_GAIN * box_loss + CLASS_GAIN * class_loss / total + BIN_GAIN * bin_loss) * batch
