"""Scores a trained model on a split, on chosen images, or on synthetic hard copies of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nasyolo.commands.model_data import ModelData
from nasyolo.data import Dataset, Sample
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.data.images import read_rgb, room_for
from nasyolo.data.letterbox import Letterbox
from nasyolo.data.lookup import portable
from nasyolo.data.stress import STRESSES, Stress
from nasyolo.inference.evaluator import coco_metrics, scored_detections
from nasyolo.inference.model import Model, load_model
from nasyolo.inference.suppress import MIN_SCORE
from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.files import read_text
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import in_threads

MOST_WAITING_IMAGES = 64
UNCHANGED = Stress("", lambda pixels, sample, number: pixels)


def validate(
    path: Path,
    observer: Observer,
    *,
    data: Path | None = None,
    split: str | None = None,
    images: Path | None = None,
    stress: bool = False,
    max_det: int | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    model, own = load_model(path, device), ModelData.of(path)
    dataset, name = (own.read_whole(data), None) if images and not split else own.read(data, split, observer)
    demo = own.demo and own.is_at(dataset.source)
    for problem in dataset.problems:
        observer.notice(problem)
    chosen = _chosen(dataset, name, images)
    if images and (seen := own.trained_on(chosen, dataset)):
        observer.notice(f"{seen} of the listed images are in the training split, which flatters the score.")
    samples = _relabelled(chosen, dataset, model.classes)
    max_det = max_det or scored_detections(samples)
    if crowded := sum(int((~sample.ignored).sum()) > max_det for sample in samples):
        observer.notice(f"{crowded:,} images hold more objects than the {max_det} detections of --max-det.")
    ms = model.latency_ms()
    result: dict[str, Any] = score(model, samples, most=max_det) | {
        "demo": demo,
        "data": "demo" if demo else dataset.name,
        "split": str(images or (name if len(dataset.splits) > 1 else "all")),
        "images": len(samples),
        "max_det": max_det,
        "crowded_images": crowded,
        "latency_ms": ms,
        "fps": 1000 / ms,
        "timed_on": model.timed_on,
    }
    if stress:
        result["stress"] = {}
        for done, (name, change) in enumerate(STRESSES.items()):
            observer.progress(f"scoring {name} copies", done / len(STRESSES), None)
            result["stress"][name] = score(model, samples, change, max_det) | {"synthetic": change.description}
    return result


def scorable(dataset: Dataset, classes: Sequence[str], split: str) -> list[Sample]:
    """With the labels numbered as the model has them."""
    return _relabelled(_chosen(dataset, split, None), dataset, classes)


def score(
    model: Model, samples: Sequence[Sample], change: Stress = UNCHANGED, most: int | None = None
) -> dict[str, Any]:
    most = most or scored_detections(samples)

    def fitted(number: int) -> Letterbox:
        with room_for((sample := samples[number]).height, sample.width):
            return Letterbox(change.pixels(read_rgb(sample.image), sample, number), model.size)

    def detect(numbers: range) -> list[np.ndarray]:
        return model.detect_fitted(list(map(fitted, numbers)), MIN_SCORE, most)

    batches = (range(len(samples))[start : start + model.batch] for start in range(0, len(samples), model.batch))
    threads = max(2, MOST_WAITING_IMAGES // model.batch)
    detections = [rows for batch in in_threads(detect, batches, threads) for rows in batch]
    return coco_metrics([change.labels(each, n) for n, each in enumerate(samples)], detections, model.classes, most)


def _chosen(dataset: Dataset, split: str | None, images: Path | None) -> list[Sample]:
    if split is not None and split not in dataset.splits:
        raise InputError(f"{dataset.source} has no {split} split. It has: {', '.join(dataset.splits)}.")
    pool = dataset.splits[split] if split else [sample for own in dataset.splits.values() for sample in own]
    samples = _listed(images, pool) if images else pool
    if all(sample.ignored.all() for sample in samples):
        raise InputError(f"{images or f'The {split} split of {dataset.source}'} has no labelled object to score.")
    return samples


def _listed(file: Path, pool: Sequence[Sample]) -> list[Sample]:
    """Each line names an image: by its path, its file name, or that without its extension."""
    by_name: dict[str, dict[Path, Sample]] = {}
    for sample in pool:
        for name in (sample.image.name, sample.image.stem):
            by_name.setdefault(name, {})[sample.image] = sample
    chosen: dict[Sample, None] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        written = portable(line)
        if not written.name:
            continue
        named = by_name.get(written.name, {})
        if not named:
            raise InputError(
                f"{file}, line {number}: the dataset has no image '{written.name}'. {suggest(written.name, by_name)}"
            )
        folders = set(written.parts[:-1])
        shared = {path: len(folders & set(path.parts[:-1])) for path in named}
        nearest, *others = [path for path in named if shared[path] == max(shared.values())]
        if others:
            raise InputError(f"{file}, line {number}: this could be {nearest} or {others[0]}. Add its folder.")
        chosen[named[nearest]] = None
    return list(chosen)


def _relabelled(samples: list[Sample], dataset: Dataset, classes: Sequence[str]) -> list[Sample]:
    """By name, because another export of the data may number its classes differently."""
    for label in sorted({int(label) for sample in samples for label in sample.labels} - {ANY_CLASS}):
        if (name := dataset.classes[label]) not in classes:
            raise InputError(
                f"{dataset.source} has the class '{name}', and the model does not. {suggest(name, classes)}"
            )
    numbers = [classes.index(name) if name in classes else ANY_CLASS for name in dataset.classes]
    renumbered = np.array([*numbers, ANY_CLASS])  # which, as an index, is the last
    return [replace(sample, labels=renumbered[sample.labels]) for sample in samples]
