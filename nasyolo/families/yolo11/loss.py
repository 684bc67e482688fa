"""Ultralytics' loss and its task-aligned label assignment (Feng et al., 2021), with no GPU synchronisation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nasyolo.families.detector import Targets, gather_rows, in_ignored_region
from nasyolo.families.yolo11.upstream import DFLoss, bbox_iou

BINS = 16
BOX_GAIN, CLASS_GAIN, SIDE_GAIN = 7.5, 0.5, 1.5
SCORE_POWER, IOU_POWER = 0.5, 6
# A box chooses this many cells. For a head that needs no NMS it chooses fewer, and keeps only the best.
TOP_CELLS, ONE_TO_ONE_CELLS = 10, 7
# The longest box that a cell can predict, in strides.
REACH = 2 * (BINS - 1)
# This many pairs of box and cell are processed at once, which bounds the memory for a crowded batch.
MAX_PAIRS = 2**24


class Grid(NamedTuple):
    centres: Tensor  # [N, 2], in strides
    strides: Tensor  # [N, 1]
    levels: Sequence[int]  # the stride of each level


def detection_loss(sides: Tensor, logits: Tensor, grid: Grid, targets: Targets, *, one_to_one: bool = False) -> Tensor:
    """Return the batch's loss. `logits` is [B, N, classes]. `sides` is [B, N, 4 × BINS], or [B, N, 4] of distances."""
    centres, strides, _ = grid
    predicted = _boxes(sides.detach(), centres) * strides
    matched, quality = _assign(predicted, logits.detach().sigmoid(), grid, targets, one_to_one)
    positive, matched = matched >= 0, matched.clamp(min=0)
    scores = torch.zeros_like(logits).scatter(2, targets.labels.gather(1, matched)[..., None], quality[..., None])
    counted = positive | ~in_ignored_region(centres * strides, targets)
    class_loss = (binary_cross_entropy_with_logits(logits, scores, reduction="none").sum(2) * counted).sum()

    shares = strides / ((centres[-1] + 0.5) * strides[-1])  # of the image's width and height, in one stride
    cells = (field.expand(len(sides), -1, -1) for field in (centres, shares))
    fields = sides, *cells, gather_rows(targets.boxes, matched) / strides, quality
    # Negative cells have zero weight. They are dropped only on a CPU, because that would synchronise with a GPU.
    sides, centres, shares, boxes, weights = (f[positive] if f.is_cpu else f.flatten(0, 1) for f in fields)
    distances = torch.cat((centres - boxes[:, :2], boxes[:, 2:] - centres), 1)
    box_loss = 1 - _ciou(_boxes(sides, centres), boxes)
    if _has_bins(sides):
        side_loss = DFLoss(BINS)(sides.reshape(-1, BINS), distances)[:, 0]
    else:
        side_loss = ((sides - distances).abs() * shares.repeat(1, 2)).mean(1)
    total = CLASS_GAIN * class_loss + ((BOX_GAIN * box_loss + SIDE_GAIN * side_loss) * weights).sum()
    # Scaled by the batch, as Ultralytics does, so that its learning rates mean the same here.
    return total / quality.sum().clamp(min=1) * len(logits)


def imitation_loss(sides: Tensor, logits: Tensor, teacher_sides: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the class loss on the teacher's scores, and the box loss on its sides where it is confident."""
    scores = teacher_logits.sigmoid()
    confidence, class_loss = scores.amax(2), binary_cross_entropy_with_logits(logits, scores, reduction="sum")
    if _has_bins(sides):
        bins = teacher_sides.unflatten(2, (4, BINS)).softmax(3)
        side_loss = -(bins * sides.unflatten(2, (4, BINS)).log_softmax(3)).sum(3).mean(2)
    else:
        side_loss = (sides - teacher_sides).abs().mean(2)
    total = CLASS_GAIN * class_loss + SIDE_GAIN * (side_loss * confidence).sum()
    return total / confidence.sum().clamp(min=1) * len(logits)


def _has_bins(sides: Tensor) -> bool:
    return sides.shape[-1] == 4 * BINS


def _boxes(sides: Tensor, centres: Tensor) -> Tensor:
    if _has_bins(sides):
        sides = sides.unflatten(-1, (4, BINS)).softmax(-1) @ torch.arange(BINS, device=sides.device, dtype=sides.dtype)
    return torch.cat((centres - sides[..., :2], centres + sides[..., 2:]), -1)


def _ciou(first: Tensor, second: Tensor) -> Tensor:
    return bbox_iou(first, second, xywh=False, CIoU=True).squeeze(-1)


@torch.no_grad()
def _assign(boxes: Tensor, scores: Tensor, grid: Grid, targets: Targets, one_to_one: bool) -> tuple[Tensor, Tensor]:
    """Return for each cell [B, N] the index of its target box or -1, and the target score for that box's class.

    `boxes` is [B, N, 4], in pixels.
    """
    batch, cells, _ = boxes.shape
    nearest, nearest_iou = torch.zeros_like(scores[..., 0], dtype=torch.long), torch.zeros_like(scores[..., 0])
    claims, index_sum = torch.zeros_like(nearest_iou), torch.zeros_like(nearest_iou)
    count = max(1, MAX_PAIRS // (batch * cells))
    for first in range(0, targets.boxes.shape[1], count):
        chunk = Targets(*(field[:, first : first + count] for field in targets))
        in_box = _cells_in_boxes(grid, chunk)
        iou, alignment = _iou_and_alignment(boxes, scores, chunk, in_box)
        chosen = alignment.topk(min(ONE_TO_ONE_CELLS if one_to_one else TOP_CELLS, cells), sorted=False).indices
        claimed = in_box.gather(2, chosen).float()
        indices = torch.arange(first, first + claimed.shape[1], device=claimed.device)[:, None]
        claims.scatter_add_(1, chosen.flatten(1), claimed.flatten(1))
        index_sum.scatter_add_(1, chosen.flatten(1), (claimed * indices).flatten(1))
        highest, box = iou.max(1)
        nearest, nearest_iou = torch.where(highest > nearest_iou, box + first, nearest), nearest_iou.maximum(highest)

    # A cell that several boxes claim goes to the box that it overlaps most, even if that box did not claim it.
    matched = torch.where(claims > 1, nearest, index_sum.long())
    iou = _ciou(gather_rows(targets.boxes, matched), boxes).clamp(min=0) * (claims > 0)
    iou = torch.where(claims > 1, nearest_iou, iou)
    alignment = _alignment(scores.gather(2, targets.labels.gather(1, matched)[..., None])[..., 0], iou)

    def best_of_box(metric: Tensor) -> Tensor:
        return torch.zeros_like(targets.boxes[..., 0]).scatter_reduce(1, matched, metric, "amax").gather(1, matched)

    positive, best_alignment = claims > 0, best_of_box(alignment)
    if one_to_one:
        numbers = torch.arange(1.0, cells + 1, device=boxes.device) * (positive & (alignment == best_alignment))
        positive = (numbers > 0) & (numbers == best_of_box(numbers))  # the last of the cells that tie
    quality = alignment * positive * best_of_box(iou * positive) / (best_alignment + 1e-9)
    return torch.where(positive, matched, -1), quality


def _cells_in_boxes(grid: Grid, targets: Targets) -> Tensor:
    """Return a [B, M, N] mask. A thin box is widened, and if it is long too, left to the levels that can reach it."""
    low, high = targets.boxes.chunk(2, 2)
    sides, points = high - low, grid.centres * grid.strides
    short, long = sides.amin(2, keepdim=True), sides.amax(2, keepdim=True)
    stride = torch.full_like(short, grid.levels[0])
    for fine, coarse in pairwise(grid.levels):
        stride = stride.masked_fill((long > REACH * fine) & (short > coarse / 3), coarse)
    min_side = (1.001 * stride).clamp(min=grid.levels[:2][-1])
    centres, halves = (low + high) / 2, sides.maximum(min_side) / 2 * targets.counted[..., None]
    across, down = ((points[:, axis] - centres[..., axis, None]).abs_() < halves[..., axis, None] for axis in (0, 1))
    return across & down & (grid.strides[:, 0] >= stride * (short < min_side))


def _iou_and_alignment(boxes: Tensor, scores: Tensor, targets: Targets, in_box: Tensor) -> tuple[Tensor, Tensor]:
    """Return two [B, M, N] tensors, which are zero for cells outside the box."""
    if not in_box.is_cpu:  # selecting the pairs would synchronise with the GPU
        iou = _ciou(targets.boxes[:, :, None], boxes[:, None]).clamp(min=0) * in_box
        return iou, _alignment(gather_rows(scores.transpose(1, 2), targets.labels), iou)
    pairs = image, box, cell = in_box.nonzero(as_tuple=True)
    iou, alignment = boxes.new_zeros(2, *in_box.shape)
    iou[pairs] = pair_iou = _ciou(targets.boxes[image, box], boxes[image, cell]).clamp(min=0)
    alignment[pairs] = _alignment(scores[image, cell, targets.labels[image, box]], pair_iou)
    return iou, alignment


def _alignment(score: Tensor, iou: Tensor) -> Tensor:
    return score**SCORE_POWER * iou**IOU_POWER
