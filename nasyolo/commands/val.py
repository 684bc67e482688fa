"""Scores a trained model on a split, on chosen images, or on synthetic hard copies of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nasyolo.commands.model_data import ModelData
from nasyolo.data import Dataset, Sample
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.data.images import large_image_lock, read_rgb
from nasyolo.data.letterbox import Letterbox, typical_size
from nasyolo.data.paths import portable
from nasyolo.data.stress import STRESSES, Stress
from nasyolo.inference import CONFIDENCE
from nasyolo.inference.evaluator import Evaluation, detection_limit, evaluate
from nasyolo.inference.model import Batch, Model, load_model
from nasyolo.inference.threshold import at_threshold, best_threshold, curves
from nasyolo.latency.deployment import time_model
from nasyolo.report.curves import save_curves
from nasyolo.space import Size
from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.files import read_text, require_new
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import in_threads

MAX_WAITING_IMAGES = 64
UNCHANGED = Stress("", lambda pixels, sample, number: pixels)


def validate(
    path: Path,
    observer: Observer,
    *,
    data: Path | None,
    split: str | None,
    images: Path | None,
    stress: bool,
    max_det: int | None,
    device: str | None,
    size: Size | None = None,
    plot: Path | None = None,
) -> dict[str, Any]:
    if plot and plot.suffix.lower() != ".png":
        raise InputError(f"--curves {plot}: give a file that ends in .png.")
    require_new(plot, option="--curves")
    model, model_data = load_model(path, device, size), ModelData(path)
    if images and not split:
        dataset = model_data.read_whole(data)
    else:
        dataset, split = model_data.read(data, split, observer)
    demo = model_data.demo and model_data.is_at(dataset.source)
    for problem in dataset.problems:
        observer.notice(problem)
    if plot:
        dataset.refuse_writing_in(plot, "--curves with another place")
    samples = samples_to_score(dataset, split, model.classes, images)
    if images and (seen := model_data.count_trained_on(samples, dataset)):
        observer.notice(f"{seen} of the listed images are in the training split, so the score is too high.")
    max_det = max_det or detection_limit(samples)
    if crowded := sum(int((~sample.ignored).sum()) > max_det for sample in samples):
        observer.notice(f"{crowded:,} images hold more objects than the {max_det} detections of --max-det.")
    if model.has_nms:
        observer.notice(f"{path.name} has NMS inside, which drops unsure boxes. Its mAP is lower than the network's.")
    ms, timed_on = time_model(model, input_size(model, samples))
    evaluation = evaluate_files(model, samples, max_det)
    matches, is_val = evaluation.match(), split == "val" and not images
    conf, chosen_on = (best_threshold(matches), "val") if is_val else _threshold(model, dataset)
    threshold = at_threshold(matches, conf, model.classes)
    if plot:
        save_curves(plot, evaluation.precision_curves, curves(matches), threshold, model.classes)
    result: dict[str, Any] = evaluation.metrics | {
        "average_recall": evaluation.metrics["recall"],
        **threshold,
        "conf_chosen_on": chosen_on,
        "curves": curves(matches),
        "imgsz": str(model.size),
        "demo": demo,
        "data": "demo" if demo else dataset.name,
        "split": str(images or (split if len(dataset.splits) > 1 else "all")),
        "images": len(samples),
        "max_det": max_det,
        "crowded_images": crowded,
        "latency_ms": ms,
        "fps": 1000 / ms,
        "timed_on": timed_on,
    }
    if stress:
        result["stress"] = {}
        for done, (name, change) in enumerate(STRESSES.items()):
            observer.progress(f"scoring {name} copies", done / len(STRESSES), None)
            result["stress"][name] = score(model, samples, max_det, change) | {"synthetic": change.description}
    return result


def _threshold(model: Model, dataset: Dataset) -> tuple[float, str | None]:
    """Return a threshold that the images being scored had no say in, and the split that chose it."""
    if model.conf:
        return model.conf, "val"
    if all(sample.ignored.all() for sample in dataset.splits.get("val", ())):
        return CONFIDENCE, None
    return best_threshold(evaluate_files(model, samples_to_score(dataset, "val", model.classes)).match()), "val"


def input_size(model: Model, samples: Sequence[Sample]) -> Size:
    """Return the size to time the model at."""
    return typical_size(model.size, samples) if model.rect else model.size


def score(
    model: Model, samples: Sequence[Sample], max_det: int | None = None, change: Stress = UNCHANGED
) -> dict[str, Any]:
    return evaluate_files(model, samples, max_det, change).metrics


def evaluate_files(
    model: Model, samples: Sequence[Sample], max_det: int | None = None, change: Stress = UNCHANGED
) -> Evaluation:
    """Score the model on the samples, which are read from their files in several threads."""

    def read(index: int) -> Letterbox:
        with large_image_lock((sample := samples[index]).height, sample.width):
            return model.letterbox(change.pixels(read_rgb(sample.image), sample, index))

    labelled = [change.labels(sample, index) for index, sample in enumerate(samples)]
    map_batches = partial(in_threads, most=max(2, MAX_WAITING_IMAGES // model.batch_size))
    return evaluate(model, labelled, lambda indices: Batch.of([*map(read, indices)]), max_det, map_batches)


def samples_to_score(
    dataset: Dataset, split: str | None, classes: Sequence[str], images: Path | None = None
) -> list[Sample]:
    """Return the split's samples, or those that the file `images` lists, with labels that index `classes`."""
    if split is not None and split not in dataset.splits:
        raise InputError(f"{dataset.source} has no {split} split. It has: {', '.join(dataset.splits)}.")
    pool = dataset.splits[split] if split else [sample for samples in dataset.splits.values() for sample in samples]
    samples = _read_list(images, pool) if images else pool
    if all(sample.ignored.all() for sample in samples):
        raise InputError(f"{images or f'The {split} split of {dataset.source}'} has no labelled object to score.")
    return _relabel(samples, dataset, classes)


def _read_list(file: Path, pool: Sequence[Sample]) -> list[Sample]:
    """Return the samples that the file lists. Each line is an image's path, its file name or its stem."""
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


def _relabel(samples: list[Sample], dataset: Dataset, classes: Sequence[str]) -> list[Sample]:
    """Renumber the labels by class name, since another export of the data may order its classes differently."""
    for label in sorted({int(label) for sample in samples for label in sample.labels} - {ANY_CLASS}):
        if (name := dataset.classes[label]) not in classes:
            raise InputError(
                f"{dataset.source} has the class '{name}', and the model does not. {suggest(name, classes)}"
            )
    numbers = [classes.index(name) if name in classes else ANY_CLASS for name in dataset.classes]
    renumbered = np.array([*numbers, ANY_CLASS])  # ANY_CLASS is -1, so it indexes the last entry
    return [replace(sample, labels=renumbered[sample.labels]) for sample in samples]
