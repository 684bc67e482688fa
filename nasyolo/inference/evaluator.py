"""COCO's metrics, in points from 0 to 100."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from nasyolo.data import Dataset, Sample
from nasyolo.data.coco_writer import annotation, as_coco, numbered
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.inference import COCO_DETECTIONS
from nasyolo.inference.metrics import CLASS, TITLES, every_score
from nasyolo.utils.errors import InputError, suggest

IOU_50, IOU_75 = 0, 5
ALL, SMALL, MEDIUM, LARGE = range(4)


def scored_detections(samples: Sequence[Sample]) -> int:
    """How many count in an image: COCO's number or, where that could not cover the objects, twice the most of those."""
    objects = max((int((sample.labels != ANY_CLASS).sum()) for sample in samples), default=0)
    return COCO_DETECTIONS if objects <= COCO_DETECTIONS else 2 * objects


def evaluate(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Precision by IoU, recall, class and size; and recall by IoU, class and size. Each is -1 with no object."""
    truth = as_coco(samples, classes)
    found = [
        annotation(image, box, int(label)) | {"score": score, "iscrowd": 0}
        for image, rows in enumerate(detections)
        for *box, score, label in rows.tolist()
    ]
    evaluator = COCOeval_faster(COCO(truth), COCO(truth | {"annotations": numbered(found)}), "bbox")
    evaluator.params.maxDets = [most or scored_detections(samples)]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., -1], evaluator.eval["recall"][..., -1]


def precision_curves(precision: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """At IoU 0.5, for the classes that have objects."""
    curves = precision[IOU_50, ..., ALL].T
    return {name: curve for name, curve in zip(classes, curves, strict=True) if curve[0] > -1}


def coco_metrics(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], most: int | None = None
) -> dict[str, Any]:
    return summarised(*evaluate(samples, detections, classes, most), classes)


def summarised(precision: np.ndarray, recall: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """A size or class with no object to find scores None."""
    return {
        "map": _points(precision[..., ALL]),
        "map50": _points(precision[IOU_50, ..., ALL]),
        "map75": _points(precision[IOU_75, ..., ALL]),
        "map_small": _points(precision[..., SMALL]),
        "map_medium": _points(precision[..., MEDIUM]),
        "map_large": _points(precision[..., LARGE]),
        "recall": _points(recall[..., ALL]),
        "recall_small": _points(recall[..., SMALL]),
        "recall_medium": _points(recall[..., MEDIUM]),
        "recall_large": _points(recall[..., LARGE]),
        "per_class": {name: _points(precision[:, :, label, ALL]) for label, name in enumerate(classes)},
    }


def check_metric(metric: str, dataset: Dataset) -> None:
    """Refuses, before any training, a metric that no training could have a score on."""
    known = [*TITLES, *(CLASS + name for name in dataset.classes)]
    if metric not in known:
        raise InputError(f"--metric {metric} is unknown. {suggest(metric, known)}")
    val = dataset.splits["val"]
    if metric != "map" and metric not in every_score(coco_metrics(val, [np.zeros((0, 6))] * len(val), dataset.classes)):
        raise InputError(
            f"--metric {metric}: the validation split has no such object. "
            "Sizes are COCO's, in the original image: small is under 32×32 pixels, and large over 96×96."
        )


def _points(values: np.ndarray) -> float | None:
    defined = values[values > -1]
    return 100 * float(defined.mean()) if defined.size else None
