"""SimOTA label assignment, for a whole batch at once and with no GPU synchronisation.

A box can only match the 3×3 cells around its centre on each level, so costs are computed for those cells alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from nasyolo.families.detector import Targets, gather_rows

RADIUS, TOP_IOUS, IOU_COST = 1.5, 10, 3.0
# This many pairs of box and cell are processed at once, which bounds the memory for a crowded batch.
MAX_PAIRS = 2**22

# The stride, rows and columns of each level.
Grids = Sequence[tuple[int, ...]]


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU of boxes whose corners lie along the first axis, which is the faster memory layout."""
    width = (torch.minimum(first[2], second[2]) - torch.maximum(first[0], second[0])).clamp(min=0)
    height = (torch.minimum(first[3], second[3]) - torch.maximum(first[1], second[1])).clamp(min=0)
    shared = width * height
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    return shared / (areas[0] + 1e-16 + areas[1] - shared)


@torch.no_grad()
def assign(boxes: Tensor, logits: Tensor, grids: Grids, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Return the candidate cells [B, U], the index of each one's target box or -1, and its IoU with that box.

    `boxes` is [B, N, 4] as corners, and `logits` is [B, N, 1 + classes] with objectness first.
    """
    near, is_near = _cells_near_centres(grids, targets)
    cells, slots, in_use = _union(near, is_near, boxes.shape[1])
    truth = targets.boxes.permute(2, 0, 1).contiguous()[..., None]
    predicted = (gather_rows(boxes, cells) * in_use[..., None]).permute(2, 0, 1).contiguous()[:, :, None]
    count = max(1, MAX_PAIRS // cells.numel())
    chunks = zip(truth.split(count, 2), slots.split(count, 1), strict=True)
    parts = [_dynamic_k(chunk, predicted, chunk_slots) for chunk, chunk_slots in chunks]
    quota, overlaps = (torch.cat(column, 1) for column in zip(*parts, strict=True))
    cost = _class_cost(gather_rows(logits, cells), slots, targets.labels) - IOU_COST * (overlaps + 1e-8).log()
    cost = cost.masked_fill(~is_near, torch.inf)
    cheapest = cost.topk(min(TOP_IOUS, cost.shape[2]), largest=False).indices
    within_quota = torch.arange(cheapest.shape[2], device=cost.device) < quota
    claimed = torch.zeros_like(is_near).scatter(2, cheapest, within_quota) & is_near

    matched = _resolve_claims(slots, claimed, cost, cells.shape[1])
    matched_boxes = gather_rows(targets.boxes, matched.clamp(min=0)).permute(2, 0, 1)
    return cells, matched, iou(matched_boxes, predicted[:, :, 0])


def _dynamic_k(truth: Tensor, predicted: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """Return how many cells each box may claim, and its IoU with the predictions at its candidate cells."""
    overlaps = iou(truth, predicted)  # [B, M, U]
    best = overlaps.topk(min(TOP_IOUS, overlaps.shape[2]), sorted=False).values
    return best.sum(2, keepdim=True).long().clamp(min=1), overlaps.gather(2, slots)


def _cells_near_centres(grids: Grids, targets: Targets) -> tuple[Tensor, Tensor]:
    """Return the cells around each box's centre [B, M, 9 × levels], and which are on the map and within the radius."""
    centres = (targets.boxes[..., :2] + targets.boxes[..., 2:]) / 2
    steps = torch.arange(-1, 2, device=centres.device)
    cells, valid, first = [], [], 0
    for stride, rows, columns in grids:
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
    """Return all boxes' candidate cells [B, U], the slots of `near` among them, and which of the U are not padding."""
    flat = near.flatten(1)
    used = flat.new_zeros(len(flat), count, dtype=torch.float32).scatter_add(1, flat, is_near.flatten(1).float()) > 0
    # The used cells come first. Unused ones pad the list, so that no cell appears twice.
    rank = torch.where(used, used.cumsum(1), used.sum(1, keepdim=True) + (~used).cumsum(1)) - 1
    ordered = torch.empty_like(rank).scatter(1, rank, torch.arange(count, device=rank.device).expand_as(rank))
    # Reading the exact number would synchronise with a GPU, so that uses an upper bound.
    size = max(1, int(used.sum(1).max())) if used.is_cpu else min(count, flat.shape[1])
    cells = ordered[:, :size]
    return cells, rank.gather(1, flat).view_as(near) * is_near, used.gather(1, cells)


def _class_cost(logits: Tensor, slots: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy of √(class × objectness): the sum with every class absent, corrected for the label."""
    odds = logits.sigmoid()
    scores = (odds[..., :1] * odds[..., 1:]).sqrt()
    absent = -(-scores).log1p().clamp(min=-100)
    index = (slots * scores.shape[2] + labels[..., None]).flatten(1)
    correction = -scores.flatten(1).gather(1, index).log().clamp(min=-100) - absent.flatten(1).gather(1, index)
    return (absent.sum(2).gather(1, slots.flatten(1)) + correction).view_as(slots)


def _resolve_claims(slots: Tensor, claimed: Tensor, cost: Tensor, size: int) -> Tensor:
    """Return each cell's box. A cell with several claims goes to the cheapest box, even one that did not claim it."""
    # Counts and indices are reduced as floats, because Apple's GPUs cannot do that with int64.
    box = torch.arange(slots.shape[1], device=slots.device, dtype=cost.dtype)[:, None].expand_as(slots).flatten(1)
    slots, claimed, cost = slots.flatten(1), claimed.flatten(1), cost.flatten(1)
    claims = cost.new_zeros(len(slots), size).scatter_add(1, slots, claimed.to(cost.dtype))
    bids = cost.masked_fill(~claimed & (claims.gather(1, slots) < 2), torch.inf)
    lowest = bids.new_full(claims.shape, torch.inf).scatter_reduce(1, slots, bids, "amin")
    wins = (bids == lowest.gather(1, slots)) & bids.isfinite()
    return torch.full_like(claims, -1).scatter_reduce(1, slots, torch.where(wins, box, -1), "amax").long()
