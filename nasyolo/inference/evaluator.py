"""Scores a model with COCO's metrics, in points from 0 to 100."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from nasyolo.data import Dataset, Sample
from nasyolo.data.coco_writer import annotation, as_coco, numbered
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.inference import COCO_DETECTIONS
from nasyolo.inference.matches import Matches
from nasyolo.inference.metrics import CLASS, TITLES, every_score
from nasyolo.inference.model import Batch, Model
from nasyolo.utils.errors import InputError, suggest

MIN_SCORE = 0.001
IOU_50, IOU_75 = 0, 5
# The endings of the metrics' names, in the order of COCO's object sizes. The first covers all sizes.
SIZES, ALL = ("", "_small", "_medium", "_large"), 0


class Evaluation(NamedTuple):
    metrics: dict[str, Any]  # a size or class that has no objects scores None
    precision_curves: dict[str, np.ndarray]  # at IoU 0.5, for the classes that have objects
    detections: Sequence[np.ndarray]
    match: Callable[[], Matches]  # a search has no use for them, so they are gathered on request


def evaluate(
    model: Model,
    samples: Sequence[Sample],
    read_batch: Callable[[Sequence[int]], Batch],
    max_det: int | None = None,
    map_batches: Callable[..., Iterable[list[np.ndarray]]] = map,
) -> Evaluation:
    """Score the model on the samples. `read_batch` takes their indices, and `map_batches` may use threads."""
    max_det = max_det or detection_limit(samples)
    batches = batched(range(len(samples)), model.batch_size, strict=False)
    found = map_batches(lambda indices: model.detect_batch(read_batch(indices), MIN_SCORE, max_det), batches)
    return compare(samples, [rows for batch in found for rows in batch], model.classes, max_det)


def detection_limit(samples: Sequence[Sample]) -> int:
    """Return how many detections count in an image: COCO's 100 or, in denser data, twice the most objects."""
    objects = max((int((sample.labels != ANY_CLASS).sum()) for sample in samples), default=0)
    return COCO_DETECTIONS if objects <= COCO_DETECTIONS else 2 * objects


def check_metric(metric: str, dataset: Dataset) -> None:
    """Raise InputError, before any training, if the validation split cannot give this metric."""
    known = [*TITLES, *(CLASS + name for name in dataset.classes)]
    if metric not in known:
        raise InputError(f"--metric {metric} is unknown. {suggest(metric, known)}")
    val = dataset.splits["val"]
    nothing_found = [np.zeros((0, 6))] * len(val)
    if metric != "map" and metric not in every_score(compare(val, nothing_found, dataset.classes).metrics):
        raise InputError(
            f"--metric {metric}: the validation split has no such object. "
            "Sizes are COCO's, in the original image: small is under 32×32 pixels, and large over 96×96."
        )


def compare(
    samples: Sequence[Sample], detections: Sequence[np.ndarray], classes: Sequence[str], max_det: int = COCO_DETECTIONS
) -> Evaluation:
    """Compare every image's detections with its labels."""
    truth = as_coco(samples, classes)
    found = [
        annotation(image, box, int(label)) | {"score": score, "iscrowd": 0}
        for image, rows in enumerate(detections)
        for *box, score, label in rows.tolist()
    ]
    evaluator = COCOeval_faster(COCO(truth), COCO(truth | {"annotations": numbered(found)}), "bbox", separate_eval=True)
    evaluator.params.maxDets = [max_det]
    evaluator.evaluate()
    evaluator.accumulate()
    # The axes are IoU, recall (for precision only), class and size. A value is -1 where there is no object.
    precision, recall = evaluator.eval["precision"][..., -1], evaluator.eval["recall"][..., -1]
    metrics = {
        "map": _points(precision[..., ALL]),
        "map50": _points(precision[IOU_50, ..., ALL]),
        "map75": _points(precision[IOU_75, ..., ALL]),
        **{f"map{size}": _points(precision[..., index]) for index, size in enumerate(SIZES)},
        **{f"recall{size}": _points(recall[..., index]) for index, size in enumerate(SIZES)},
        "per_class": {name: _points(precision[:, :, label, ALL]) for label, name in enumerate(classes)},
    }
    curves = zip(classes, precision[IOU_50, ..., ALL].T, strict=True)
    # Its results are ordered by class, size and image.
    cells = np.array(evaluator._evalImgs_cpp, object).reshape(len(classes), len(SIZES), -1)[:, ALL].ravel()
    match = partial(Matches.of, truth["annotations"], detections, cells)
    return Evaluation(metrics, {name: curve for name, curve in curves if curve[0] > -1}, detections, match)


def _points(values: np.ndarray) -> float | None:
    defined = values[values > -1]
    return 100 * float(defined.mean()) if defined.size else None
