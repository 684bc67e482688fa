"""COCO's metrics, in points from 0 to 100."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from nasyolo.data import Sample

IOU_50, IOU_75 = 0, 5
ALL, SMALL, MEDIUM, LARGE = range(4)


def coco_metrics(samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str]) -> dict[str, Any]:
    """A size or class with no object to find scores None."""
    truths = [
        _annotation(image, box, label) | {"iscrowd": int(ignored)}
        for image, sample in enumerate(samples)
        for box, label, ignored in zip(sample.boxes.tolist(), sample.labels.tolist(), sample.ignored, strict=True)
    ]
    found = [
        _annotation(image, box, int(label)) | {"score": score, "iscrowd": 0}
        for image, rows in enumerate(detections)
        for *box, score, label in rows.tolist()
    ]
    evaluator = COCOeval_faster(_index(truths, samples, classes), _index(found, samples, classes), "bbox")
    evaluator.params.maxDets = [100]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = evaluator.eval["precision"][..., -1]  # IoU, recall, class, size
    return {
        "map": _points(precision[..., ALL]),
        "map50": _points(precision[IOU_50, ..., ALL]),
        "map75": _points(precision[IOU_75, ..., ALL]),
        "map_small": _points(precision[..., SMALL]),
        "map_medium": _points(precision[..., MEDIUM]),
        "map_large": _points(precision[..., LARGE]),
        "per_class": {name: _points(precision[:, :, label, ALL]) for label, name in enumerate(classes)},
    }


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
