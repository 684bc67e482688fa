"""SimOTA label assignment, for a whole batch at once and without waiting on the device.

A box can only take the 3×3 cells around its centre on each level. So costs are worked out for those few cells, where
the original works them out for every pair of box and cell, one image at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nasyolo.families.detector import Targets, rows_at

RADIUS, TOP_IOUS, IOU_COST = 1.5, 10, 3.0
# Pairs of box and cell that are worked on at once, which bounds the memory that a crowded batch takes.
MOST_PAIRS = 2**22

# The stride, rows and columns of each level.
Levels = Sequence[tuple[int, ...]]


class Assignment(NamedTuple):
    """Each is [B, U], over a set of U cells that holds all of an image's candidates."""

    cells: Tensor
    owner: Tensor  # the index of the cell's box, or -1
    iou: Tensor  # of the cell's prediction with that box


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Of boxes given as corners along the first axis, which keeps each side's values together in memory."""
    width = (torch.minimum(first[2], second[2]) - torch.maximum(first[0], second[0])).clamp(min=0)
    height = (torch.minimum(first[3], second[3]) - torch.maximum(first[1], second[1])).clamp(min=0)
    shared = width * height
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    return shared / (areas[0] + 1e-16 + areas[1] - shared)


@torch.no_grad()
def assign(boxes: Tensor, logits: Tensor, levels: Levels, targets: Targets) -> Assignment:
    """`boxes` is [B, N, 4] as corners; `logits` is [B, N, 1 + classes], objectness first."""
    near, is_near = _cells_near_centres(levels, targets)
    cells, slots, in_use = _union(near, is_near, boxes.shape[1])
    wanted = targets.boxes.permute(2, 0, 1).contiguous()[..., None]
    predicted = (rows_at(boxes, cells) * in_use[..., None]).permute(2, 0, 1).contiguous()[:, :, None]
    count = max(1, MOST_PAIRS // cells.numel())
    parts = [
        _overlaps(own, predicted, near) for own, near in zip(wanted.split(count, 2), slots.split(count, 1), strict=True)
    ]
    quota, overlaps = (torch.cat(column, 1) for column in zip(*parts, strict=True))
    cost = _class_cost(rows_at(logits, cells), slots, targets.labels) - IOU_COST * (overlaps + 1e-8).log()
    cost = cost.masked_fill(~is_near, torch.inf)
    cheapest = cost.topk(min(TOP_IOUS, cost.shape[2]), largest=False).indices
    within_quota = torch.arange(cheapest.shape[2], device=cost.device) < quota
    taken = torch.zeros_like(is_near).scatter(2, cheapest, within_quota) & is_near

    owner = _settle(slots, taken, cost, cells.shape[1])
    return Assignment(
        cells, owner, iou(rows_at(targets.boxes, owner.clamp(min=0)).permute(2, 0, 1), predicted[:, :, 0])
    )


def _overlaps(wanted: Tensor, predicted: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """For some of the boxes: how many cells each may take, and its IoU with the predictions at its slots."""
    overlaps = iou(wanted, predicted)  # [B, M, U]
    best = overlaps.topk(min(TOP_IOUS, overlaps.shape[2]), sorted=False).values
    return best.sum(2, keepdim=True).long().clamp(min=1), overlaps.gather(2, slots)


def _cells_near_centres(levels: Levels, targets: Targets) -> tuple[Tensor, Tensor]:
    """[B, M, 9 × levels]: the cells around each box's centre, and which of them exist and lie within the radius."""
    centres = (targets.boxes[..., :2] + targets.boxes[..., 2:]) / 2
    steps = torch.arange(-1, 2, device=centres.device)
    cells, valid, first = [], [], 0
    for stride, rows, columns in levels:
        position = centres[..., None] / stride
        around = position.floor().long() + steps
        close = ((around + 0.5 - position).abs() < RADIUS) & (around >= 0)
        x, y = around[:, :, 0, None, :], around[:, :, 1, :, None]
        cells.append((first + y * columns + x).flatten(2))
        valid.append((close[:, :, 0, None, :] & (x < columns) & close[:, :, 1, :, None] & (y < rows)).flatten(2))
        first += rows * columns
    is_near = torch.cat(valid, 2) & targets.counted[..., None]
    return torch.cat(cells, 2) * is_near, is_near


def _union(near: Tensor, is_near: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The cells that are any box's candidates [B, U], where `near` lies among them, and which of the U are such."""
    flat = near.flatten(1)
    used = flat.new_zeros(len(flat), count, dtype=torch.float32).scatter_add(1, flat, is_near.flatten(1).float()) > 0
    # The used cells in order, and then the others, so that no cell comes twice.
    rank = torch.where(used, used.cumsum(1), used.sum(1, keepdim=True) + (~used).cumsum(1)) - 1
    ordered = torch.empty_like(rank).scatter(1, rank, torch.arange(count, device=rank.device).expand_as(rank))
    # A GPU would have to be waited for to learn the exact number; a CPU knows it for free.
    size = max(1, int(used.sum(1).max())) if used.is_cpu else min(count, flat.shape[1])
    cells = ordered[:, :size]
    return cells, rank.gather(1, flat).view_as(near) * is_near, used.gather(1, cells)


def _class_cost(logits: Tensor, slots: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of √(class × objectness) with each box's label: every class as absent, then the one put right."""
    odds = logits.sigmoid()
    scores = (odds[..., :1] * odds[..., 1:]).sqrt()
    absent = -(-scores).log1p().clamp(min=-100)
    own = (slots * scores.shape[2] + labels[..., None]).flatten(1)
    correction = -scores.flatten(1).gather(1, own).log().clamp(min=-100) - absent.flatten(1).gather(1, own)
    return (absent.sum(2).gather(1, slots.flatten(1)) + correction).view_as(slots)


def _settle(slots: Tensor, taken: Tensor, cost: Tensor, size: int) -> Tensor:
    """A cell that several boxes took goes to the box that it costs least, whether or not that one took it."""
    # Counts and indices are reduced as floats, because Apple's GPUs cannot do that with int64.
    box = torch.arange(slots.shape[1], device=slots.device, dtype=cost.dtype)[:, None].expand_as(slots).flatten(1)
    slots, taken, cost = slots.flatten(1), taken.flatten(1), cost.flatten(1)
    takers = cost.new_zeros(len(slots), size).scatter_add(1, slots, taken.to(cost.dtype))
    bids = cost.masked_fill(~taken & (takers.gather(1, slots) < 2), torch.inf)
    lowest = bids.new_full(takers.shape, torch.inf).scatter_reduce(1, slots, bids, "amin")
    wins = (bids == lowest.gather(1, slots)) & bids.isfinite()
    return torch.full_like(takers, -1).scatter_reduce(1, slots, torch.where(wins, box, -1), "amax").long()
