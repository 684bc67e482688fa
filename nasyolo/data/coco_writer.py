"""Writes a dataset as COCO JSON, exactly as it was read."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nasyolo.data.dataset import ANY_CLASS, Dataset, Sample
from nasyolo.utils.files import atomic_write


def write_coco(dataset: Dataset, folder: Path) -> None:
    dataset.refuse_writing_in(folder, "--coco with another place")
    with atomic_write(folder, new=True) as temporary:
        temporary.mkdir()
        for split, samples in dataset.splits.items():
            (temporary / f"{split}.json").write_text(json.dumps(as_coco(samples, dataset.classes)), encoding="utf-8")


def as_coco(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    """Return the COCO document, with ids from 1. A region ignored for all classes becomes a crowd of each class."""
    annotations = [
        annotation(image, box, class_label) | {"iscrowd": int(ignored)}
        for image, sample in enumerate(samples)
        for box, label, ignored in zip(sample.boxes.tolist(), sample.labels.tolist(), sample.ignored, strict=True)
        for class_label in (range(len(classes)) if label == ANY_CLASS else [label])
    ]
    return {
        "images": [
            {"id": number, "file_name": str(sample.image), "width": sample.width, "height": sample.height}
            for number, sample in enumerate(samples, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": numbered(annotations),
    }


def annotation(image: int, box: Sequence[float], label: int) -> dict[str, Any]:
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    return {"image_id": image + 1, "category_id": label + 1, "bbox": [left, top, width, height], "area": width * height}


def numbered(annotations: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give the annotations ids from 1, because COCO's matching takes id 0 for no match."""
    return [{"id": number} | content for number, content in enumerate(annotations, 1)]
