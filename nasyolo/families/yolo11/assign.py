"""Task-aligned label assignment (Feng et al., 2021) as YOLO11 does it, without waiting on the device."""

import torch
from torch import Tensor

from nasyolo.families.detector import Targets, rows_at
from nasyolo.families.yolo11.upstream import bbox_iou

TOP_CELLS, SCORE_POWER, IOU_POWER = 10, 0.5, 6
# Pairs of box and cell that are worked on at once, which bounds the memory that a crowded batch takes.
MOST_PAIRS = 2**24


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    iou: Tensor = bbox_iou(first, second, xywh=False, CIoU=True)
    return iou.squeeze(-1)


@torch.no_grad()
def assign(boxes: Tensor, scores: Tensor, points: Tensor, least_side: int, targets: Targets) -> tuple[Tensor, Tensor]:
    """For each cell [B, N]: the index of its box or -1, and the score that it should give that box's class.

    `boxes` is [B, N, 4] and `points` [N, 2], in pixels. A smaller box counts as `least_side` in choosing its cells.
    """
    batch, cells, _ = boxes.shape
    nearest, nearest_iou = torch.zeros_like(scores[..., 0], dtype=torch.long), torch.zeros_like(scores[..., 0])
    takers, taker = torch.zeros_like(nearest_iou), torch.zeros_like(nearest_iou)
    count = max(1, MOST_PAIRS // (batch * cells))
    for first in range(0, targets.boxes.shape[1], count):
        some = Targets(*(column[:, first : first + count] for column in targets))
        inside = _inside(points, least_side, some)
        iou, fit = _fits(boxes, scores, some, inside)
        chosen = fit.topk(min(TOP_CELLS, cells), sorted=False).indices
        taken = inside.gather(2, chosen).float()
        numbers = torch.arange(first, first + taken.shape[1], device=taken.device)[:, None]
        takers.scatter_add_(1, chosen.flatten(1), taken.flatten(1))
        taker.scatter_add_(1, chosen.flatten(1), (taken * numbers).flatten(1))
        highest, box = iou.max(1)
        nearest, nearest_iou = torch.where(highest > nearest_iou, box + first, nearest), nearest_iou.maximum(highest)

    # A cell that several boxes took goes to the box that it overlaps most, whether or not that one took it.
    owner = torch.where(takers > 1, nearest, taker.long())
    iou = complete_iou(rows_at(targets.boxes, owner), boxes).clamp(min=0) * (takers > 0)
    iou = torch.where(takers > 1, nearest_iou, iou)
    fit = _fit(scores.gather(2, targets.labels.gather(1, owner)[..., None])[..., 0], iou)
    best_iou, best_fit = (
        torch.zeros_like(targets.boxes[..., 0]).scatter_reduce(1, owner, each, "amax").gather(1, owner)
        for each in (iou, fit)
    )
    return torch.where(takers > 0, owner, -1), fit * best_iou / (best_fit + 1e-9)


def _inside(points: Tensor, least_side: int, targets: Targets) -> Tensor:
    """[B, M, N]"""
    low, high = targets.boxes.chunk(2, 2)
    centres, halves = (low + high) / 2, (high - low).clamp(min=least_side) / 2 * targets.counted[..., None]
    across, down = ((points[:, axis] - centres[..., axis, None]).abs_() < halves[..., axis, None] for axis in (0, 1))
    return across & down


def _fits(boxes: Tensor, scores: Tensor, targets: Targets, inside: Tensor) -> tuple[Tensor, Tensor]:
    """Each is [B, M, N], and zero outside the box."""
    if not inside.is_cpu:  # a GPU would have to be waited for to learn which pairs count
        iou = complete_iou(targets.boxes[:, :, None], boxes[:, None]).clamp(min=0) * inside
        return iou, _fit(rows_at(scores.transpose(1, 2), targets.labels), iou)
    pairs = image, box, cell = inside.nonzero(as_tuple=True)
    iou, fit = boxes.new_zeros(2, *inside.shape)
    iou[pairs] = own = complete_iou(targets.boxes[image, box], boxes[image, cell]).clamp(min=0)
    fit[pairs] = _fit(scores[image, cell, targets.labels[image, box]], own)
    return iou, fit


def _fit(score: Tensor, iou: Tensor) -> Tensor:
    return score**SCORE_POWER * iou**IOU_POWER
