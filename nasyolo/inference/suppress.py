"""From a network's output to its detections."""

import cv2
import numpy as np

from nasyolo.inference import COCO_DETECTIONS

MIN_SCORE, NMS_IOU = 0.001, 0.7
# For each detection that may be kept: the candidates that are tried first, and at most.
FEW_CANDIDATES, MAX_CANDIDATES = 3, 30


def suppress(output: np.ndarray, least_score: float = MIN_SCORE, most: int | None = COCO_DETECTIONS) -> np.ndarray:
    """One image's [4 + classes, N] as rows of left, top, right, bottom, score and label, best first."""
    scores = output[4:].ravel()
    flat = np.flatnonzero(scores > least_score)
    most = most or len(flat)
    room = MAX_CANDIDATES * max(most, COCO_DETECTIONS)
    if len(flat) > room:
        flat = flat[np.argpartition(-scores[flat], room)[:room]]
    flat = flat[np.argsort(-scores[flat], kind="stable")]
    labels, cells = np.divmod(flat, output.shape[1])
    sides = output[2:4, cells].T
    corners = output[:2, cells].T - sides / 2
    # No box is suppressed by a worse one, so if the best few leave enough, the others cannot matter.
    count = FEW_CANDIDATES * most
    while len(kept := _kept(np.hstack((corners, sides))[:count], labels[:count])) < most and count < len(flat):
        count *= 3
    return np.column_stack((corners, corners + sides, scores[flat], labels)).astype(np.float32)[kept[:most]]


def _kept(boxes: np.ndarray, labels: np.ndarray) -> list[int]:
    """Of boxes that come best first, as left, top, width and height."""
    kept: list[int] = []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        kept += own[list(cv2.dnn.NMSBoxes(boxes[own].tolist(), range(len(own), 0, -1), 0, NMS_IOU))].tolist()
    return sorted(kept)
