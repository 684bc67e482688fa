"""Scores a trained model on a split, on chosen images, or on synthetic hard copies of them."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nasyolo.cost.meter import Meter
from nasyolo.cost.runtimes import runtime_for
from nasyolo.data import Dataset, Sample, read_dataset
from nasyolo.data.cache import CachedImages
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.data.demo import demo_dataset
from nasyolo.data.images import read_rgb
from nasyolo.data.lookup import portable
from nasyolo.data.stress import STRESSES, Stress
from nasyolo.errors import InputError, suggest
from nasyolo.files import cache_folder, read_text
from nasyolo.hardware import choose_device
from nasyolo.models.folder import METRICS, TrainedModel
from nasyolo.observer import Observer
from nasyolo.training.detect import detect_all
from nasyolo.training.metrics import coco_metrics

UNCHANGED = Stress("", lambda pixels, sample, number: pixels)


def validate(
    folder: Path,
    observer: Observer,
    *,
    data: Path | None = None,
    split: str | None = None,
    images: Path | None = None,
    stress: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    model, chosen_device = TrainedModel.load(folder), choose_device(device)
    own, demo = _own_data(folder)
    path = data or own
    if path is None or not (data or path.exists()):
        raise InputError(f"The data that {folder} was trained on cannot be found. Pass --data.")
    # On its own data the model must be scored on the same held-out images as in training.
    is_own = own is not None and path.resolve() in (own.resolve(), own.resolve().parent)
    dataset, demo = read_dataset(path, to_train=is_own), demo and is_own
    if split is None and images is None:
        split = next(name for name in ("val", "test", "train") if name in dataset.splits)
    for problem in dataset.problems:
        observer.notice(problem)
    samples = _relabelled(_chosen(dataset, split, images, observer), dataset, model.classes)

    def score(change: Stress) -> dict[str, Any]:
        changed = [change.labels(sample, number) for number, sample in enumerate(samples)]
        with tempfile.TemporaryDirectory(dir=cache_folder("images"), ignore_cleanup_errors=True) as scratch:
            cached = CachedImages(
                changed,
                model.architecture.imgsz,
                Path(scratch, "images.rgb"),
                lambda number: change.pixels(read_rgb(samples[number].image), samples[number], number),
            )
            detections = detect_all(model.network, cached, model.architecture.recipe.batch, chosen_device)
            cached.close()
        return coco_metrics(changed, detections, model.classes)

    runtime = runtime_for(chosen_device)
    widths = {model.architecture.model: model.network.class_width_in(model.network.state_dict())}
    [cost] = Meter(runtime, len(model.classes), observer, widths).calibrate([model.architecture])
    result: dict[str, Any] = score(UNCHANGED) | {
        "demo": demo,
        "data": "demo" if demo else dataset.name,
        "split": str(images or (split if len(dataset.splits) > 1 else "all")),
        "images": len(samples),
        "latency_ms": cost.latency_ms,
        "fps": cost.fps,
        "timed_on": str(runtime.target),
    }
    if stress:
        result["stress"] = {}
        for done, (name, change) in enumerate(STRESSES.items()):
            observer.progress(f"scoring {name} copies", done / len(STRESSES), None)
            result["stress"][name] = score(change) | {"synthetic": change.description}
    return result


def _own_data(folder: Path) -> tuple[Path | None, bool]:
    """Where the model's data was, and whether it was the demo's."""
    try:
        metrics = json.loads(read_text(folder / METRICS))
        return demo_dataset() if metrics["demo"] else Path(metrics["data_path"]), metrics["demo"]
    except (InputError, ValueError, KeyError):
        return None, False


def _chosen(dataset: Dataset, split: str | None, images: Path | None, observer: Observer) -> list[Sample]:
    if split is not None and split not in dataset.splits:
        raise InputError(f"{dataset.source} has no {split} split. It has: {', '.join(dataset.splits)}.")
    pool = dataset.splits[split] if split else [sample for own in dataset.splits.values() for sample in own]
    samples = _listed(images, pool) if images else pool
    if all(sample.ignored.all() for sample in samples):
        raise InputError(f"{images or f'The {split} split of {dataset.source}'} has no labelled object to score.")
    trained_on = {sample.image for sample in dataset.splits.get("train", ()) if len(dataset.splits) > 1}
    if images and (seen := len({sample.image for sample in samples} & trained_on)):
        observer.notice(f"{seen} of the listed images are in the training split, which flatters the score.")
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
