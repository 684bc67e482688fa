"""What COCO's matching made of each detection. Thresholds and the bootstrap count these, and match nothing again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

IOUS = 10


@dataclass(frozen=True)
class Matches:
    # One entry for each detection.
    images: np.ndarray
    rows: np.ndarray  # box, score and class
    objects: np.ndarray  # [N, IOUS]: the index of the object that it found at each IoU, or -1
    ignored: np.ndarray  # [N, IOUS]: it lies on an ignored region, and is neither right nor wrong
    # One entry for each annotation.
    truth_images: np.ndarray
    truth_boxes: np.ndarray
    truth_labels: np.ndarray
    is_counted: np.ndarray

    @classmethod
    def of(cls, annotations: Sequence[dict[str, Any]], detections: Sequence[np.ndarray], cells: np.ndarray) -> Matches:
        """`cells` holds faster-coco-eval's result for each class and image, in that order."""
        images = np.repeat(np.arange(len(detections)), [len(rows) for rows in detections])
        rows = np.concatenate(detections)
        order = np.lexsort((-rows[:, 4], images, rows[:, 5]))
        images, rows = images[order], rows[order]
        states = [cells[cell].__getstate__() for cell in np.unique(rows[:, 5].astype(int) * len(detections) + images)]
        ids, ignored = (
            np.hstack([np.zeros((IOUS, 0), int), *(np.reshape(state[field], (IOUS, -1)) for state in states)]).T
            for field in (0, 4)
        )
        keys = "image_id", "category_id", "iscrowd"
        truth = np.array([[*map(annotation.get, keys), *annotation["bbox"]] for annotation in annotations]).reshape(
            -1, 7
        )
        image_ids, class_ids, crowds = truth[:, :3].astype(int).T
        boxes = np.hstack((truth[:, 3:5], truth[:, 3:5] + truth[:, 5:]))
        objects = np.where(ignored, -1, ids - 1)
        return cls(images, rows, objects, ignored > 0, image_ids - 1, boxes, class_ids - 1, crowds == 0)

    @property
    def labels(self) -> np.ndarray:
        return self.rows[:, 5].astype(int)

    def counted(self, conf: float) -> np.ndarray:
        """Return which detections score over `conf` and are right or wrong at IoU 0.5."""
        return (self.rows[:, 4] > conf) & ~self.ignored[:, 0]

    def errors_by_image(self, conf: float, images: int) -> np.ndarray:
        """Return each image's number of missed objects and wrong detections, at IoU 0.5."""
        counted = self.counted(conf)
        changes = np.bincount(self.images[counted], np.where(self.objects[counted, 0] < 0, 1, -1), images)
        return np.bincount(self.truth_images[self.is_counted], minlength=images) + changes.astype(int)
