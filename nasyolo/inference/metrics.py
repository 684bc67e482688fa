"""COCO's metrics, in points from 0 to 100."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from nasyolo.data import Dataset, Sample
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.errors import InputError, suggest
from nasyolo.inference import SCORED_DETECTIONS
from nasyolo.study.metric import CLASS, TITLES, every_score

IOU_50, IOU_75 = 0, 5
ALL, SMALL, MEDIUM, LARGE = range(4)


def evaluate(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], most: int = SCORED_DETECTIONS
) -> tuple[np.ndarray, np.ndarray]:
    """Precision by IoU, recall, class and size; and recall by IoU, class and size. Each is -1 with no object."""
    truths = [
        _annotation(image, box, each) | {"iscrowd": int(ignored)}
        for image, sample in enumerate(samples)
        for box, label, ignored in zip(sample.boxes.tolist(), sample.labels.tolist(), sample.ignored, strict=True)
        for each in (range(len(classes)) if label == ANY_CLASS else [label])
    ]
    found = [
        _annotation(image, box, int(label)) | {"score": score, "iscrowd": 0}
        for image, rows in enumerate(detections)
        for *box, score, label in rows.tolist()
    ]
    evaluator = COCOeval_faster(_index(truths, samples, classes), _index(found, samples, classes), "bbox")
    evaluator.params.maxDets = [most]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., -1], evaluator.eval["recall"][..., -1]


def precision_curves(precision: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """At IoU 0.5, for the classes that have objects."""
    curves = precision[IOU_50, ..., ALL].T
    return {name: curve for name, curve in zip(classes, curves, strict=True) if curve[0] > -1}


def coco_metrics(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], most: int = SCORED_DETECTIONS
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


def _annotation(image: int, box: list[float], label: int) -> dict[str, Any]:
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    return {"image_id": image, "category_id": label, "bbox": [left, top, width, height], "area": width * height}


def _index(annotations: list[dict[str, Any]], samples: Sequence[Sample], classes: Sequence[str]) -> COCO:
    return COCO(
        {
            "images": [{"id": image} for image in range(len(samples))],
            "categories": [{"id": label, "name": name} for label, name in enumerate(classes)],
            # From 1, because COCO's matching takes id 0 for no match.
            "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
        }
    )


def _points(values: np.ndarray) -> float | None:
    defined = values[values > -1]
    return 100 * float(defined.mean()) if defined.size else None
