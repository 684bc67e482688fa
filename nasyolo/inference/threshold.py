"""Precision, recall and F1 over all objects at IoU 0.5, in points, and the threshold with the best F1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nasyolo.inference import CONFIDENCE
from nasyolo.inference.matches import Matches
from nasyolo.utils.grouping import grouped

# A finer choice would only fit the validation images more closely.
THRESHOLDS = np.arange(1, 100) / 100
MIN_IOU = 0.5


def curves(matches: Matches, thresholds: np.ndarray = THRESHOLDS) -> dict[str, list[float]]:
    counted, objects = matches.counted(0), matches.is_counted.sum()
    kept, right = (
        mask.sum() - np.searchsorted(np.sort(matches.rows[mask, 4]), thresholds.astype(matches.rows.dtype), "right")
        for mask in (counted, counted & (matches.objects[:, 0] >= 0))
    )
    totals = {"precision": kept, "recall": objects, "f1": (kept + objects) / 2}
    scores = {name: (100 * right / np.maximum(total, 0.5)).tolist() for name, total in totals.items()}
    return {"conf": thresholds.tolist()} | scores


def best_threshold(matches: Matches) -> float:
    """Of several thresholds with the same F1, return the middle one."""
    f1 = np.array(curves(matches)["f1"])
    best = THRESHOLDS[f1 == f1.max()]
    return float(best[len(best) // 2]) if f1.max() else CONFIDENCE


def at_threshold(matches: Matches, conf: float, classes: Sequence[str]) -> dict[str, Any]:
    scores = {name: value for name, [value] in curves(matches, np.array([conf])).items()}
    return scores | {"confusion": confusion(matches, conf, len(classes)).tolist()}


def confusion(matches: Matches, conf: float, classes: int) -> np.ndarray:
    """Count by true class (rows) and predicted class (columns). The last of each is the background."""
    counts, counted = np.zeros((classes + 1, classes + 1), int), matches.counted(conf)
    found, labels = matches.objects[:, 0], matches.labels
    np.add.at(counts, (labels[right := counted & (found >= 0)],) * 2, 1)
    is_missed = matches.is_counted.copy()
    is_missed[found[right]] = False
    missed_in = grouped((matches.truth_images[index], index) for index in np.flatnonzero(is_missed))
    wrong = np.flatnonzero(counted & ~right)
    # A wrong detection on a missed object of another class is one mistake, and not two.
    for index in wrong[np.argsort(-matches.rows[wrong, 4], kind="stable")]:
        truth = classes
        if missed := missed_in.get(matches.images[index]):
            overlaps = _iou(matches.rows[index, :4], matches.truth_boxes[missed])
            overlaps[matches.truth_labels[missed] == labels[index]] = 0
            if overlaps.max() >= MIN_IOU:
                is_missed[taken := missed.pop(overlaps.argmax())] = False
                truth = matches.truth_labels[taken]
        counts[truth, labels[index]] += 1
    np.add.at(counts[:, classes], matches.truth_labels[is_missed], 1)
    return counts


def _iou(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)
