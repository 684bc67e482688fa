"""Turns one image's [4 + classes, N] into rows of left, top, right, bottom, score and class, best first."""

import cv2
import numpy as np

IOU_THRESHOLD = 0.7
# Candidates per wanted detection: how many are tried first, and how many at most.
FIRST_CANDIDATES, MAX_CANDIDATES = 3, 30
MIN_CANDIDATE_LIMIT = 3000


def non_max_suppression(output: np.ndarray, min_score: float, max_detections: int | None) -> np.ndarray:
    """For heads that predict several boxes for one object."""
    limit = max_detections and max(MAX_CANDIDATES * max_detections, MIN_CANDIDATE_LIMIT)
    corners, sides, scores, labels = _best_candidates(output, min_score, limit)
    wanted = max_detections or len(scores)
    # A box is never suppressed by a worse one, so we can stop as soon as the best few leave enough.
    boxes, count = np.hstack((corners, sides)), FIRST_CANDIDATES * wanted
    while len(kept := _suppress(boxes[:count], labels[:count])) < wanted and count < len(scores):
        count *= 3
    return np.column_stack((corners, corners + sides, scores, labels)).astype(np.float32)[kept[:wanted]]


def top_scores(output: np.ndarray, min_score: float, max_detections: int | None) -> np.ndarray:
    """For heads that predict one box for each object."""
    corners, sides, scores, labels = _best_candidates(output, min_score, max_detections)
    return np.column_stack((corners, corners + sides, scores, labels)).astype(np.float32)


def best_rows(rows: np.ndarray, min_score: float, max_detections: int | None) -> np.ndarray:
    """For a graph that gives such rows itself."""
    rows = rows[rows[:, 4] > min_score]
    return rows[np.argsort(-rows[:, 4], kind="stable")[:max_detections]]


def _best_candidates(output: np.ndarray, min_score: float, limit: int | None) -> tuple[np.ndarray, ...]:
    """Return their top left corners, sides, scores and classes."""
    scores = output[4:].ravel()
    candidates = np.flatnonzero(scores > min_score)
    if limit and len(candidates) > limit:
        candidates = candidates[np.argpartition(-scores[candidates], limit)[:limit]]
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
    labels, cells = np.divmod(candidates, output.shape[1])
    sides = output[2:4, cells].T
    return output[:2, cells].T - sides / 2, sides, scores[candidates], labels


def _suppress(boxes: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the indices of the boxes to keep. The boxes are left, top, width and height, sorted best first."""
    kept: list[int] = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        kept += rows[list(cv2.dnn.NMSBoxes(boxes[rows].tolist(), range(len(rows), 0, -1), 0, IOU_THRESHOLD))].tolist()
    return sorted(kept)
