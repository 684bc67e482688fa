"""`nasyolo compare`: scores two models on the same images, and times them in turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nasyolo.commands.model_data import ModelData
from nasyolo.commands.val import evaluate_files, input_size, samples_to_score
from nasyolo.data import Dataset, Sample
from nasyolo.data.images import read_rgb
from nasyolo.data.sources import group_sources
from nasyolo.inference import evaluator
from nasyolo.inference.bootstrap import draw_weights, resampled_ap
from nasyolo.inference.evaluator import Evaluation
from nasyolo.inference.matches import Matches
from nasyolo.inference.model import Model, load_model
from nasyolo.inference.threshold import best_threshold
from nasyolo.latency import TimingOptions
from nasyolo.latency.side_by_side import SideBySide
from nasyolo.models import ONNX
from nasyolo.report.html.comparison import Example, comparison_page
from nasyolo.study.confirmation import verdict_of
from nasyolo.study.intervals import bootstrap_interval
from nasyolo.study.records import MARGIN
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import display_path, require_new, size_mb, write_text
from nasyolo.utils.observer import Observer

SHOWN_IMAGES = 8


@dataclass(frozen=True)
class Scored:
    classes: Sequence[str]
    samples: Sequence[Sample]  # with labels that index these classes
    evaluation: Evaluation
    matches: Matches
    conf: float  # to draw its boxes at

    @classmethod
    def of(cls, classes: Sequence[str], samples: Sequence[Sample], evaluation: Evaluation) -> Scored:
        matches = evaluation.match()
        return cls(classes, samples, evaluation, matches, best_threshold(matches))


def compare(
    paths: tuple[Path, Path],
    observer: Observer,
    *,
    timing: TimingOptions,
    data: Path | None = None,
    split: str | None = None,
    device: str | None = None,
    max_drop: float = MARGIN,
    html: Path | None = None,
) -> dict[str, Any]:
    """Return the second model's difference from the first."""
    require_new(html, option="--html")
    models = [load_model(path, device) for path in paths]
    for path, model, other in zip(paths, models, models[::-1], strict=True):
        if lacking := [name for name in other.classes if name not in model.classes]:
            raise InputError(f"The two models have different classes: {path} has no '{lacking[0]}'.")
    timer, (dataset, split) = SideBySide(models, timing, observer), _unseen_by_both(paths, data, split, observer)
    if html:
        dataset.refuse_writing_in(html, "--html with another place")
    samples = [samples_to_score(dataset, split, model.classes) for model in models]
    sizes = [input_size(model, samples[0]) for model in models]
    latencies, timed_on = timer.time(sizes, read_rgb(samples[0][0].image))
    sides, result = _scored_alike(paths, models, samples, observer), dict[str, Any]()
    for key, path, side, size, ms in zip("ab", paths, sides, sizes, latencies, strict=True):
        file = path / ONNX if (path / ONNX).exists() else path
        costs = {"imgsz": str(size), "latency_ms": ms, "size_mb": size_mb(file)}
        result[key] = {"model": display_path(path), **side.evaluation.metrics, **costs}
    result |= differences(*sides, sources=group_sources(samples[0]))
    interval = result["difference_interval"]
    result |= {
        "speedup": latencies[0] / latencies[1],
        "verdict": verdict_of(interval, max_drop) if interval else "unclear",
        "max_drop": max_drop,
        "data": dataset.name,
        "split": split,
        "images": len(samples[0]),
        "timed_on": timed_on,
    }
    if html:
        write_text(html, comparison_page(result, _examples(*sides)), new=True)
    return result


def _scored_alike(
    paths: Sequence[Path], models: Sequence[Model], samples: Sequence[Sequence[Sample]], observer: Observer
) -> list[Scored]:
    """NMS inside a file drops its unsure boxes, which lowers its mAP. The other model then loses its own too."""
    evaluations, floor = list[Evaluation](), 0.0
    for path, model, own in zip(paths, models, samples, strict=True):
        observer.progress(f"scoring {path.name}", len(evaluations) / 2, None)
        evaluations.append(evaluate_files(model, own))
        if model.has_nms and len(scores := np.concatenate(evaluations[-1].detections)[:, 4]):
            floor = max(floor, scores.min())
            observer.notice(f"{path.name} has NMS inside, so both are scored from a confidence of {floor:.2f} up.")
    sides = []
    for model, own, evaluation in zip(models, samples, evaluations, strict=True):
        if floor:
            sure = [rows[rows[:, 4] >= floor] for rows in evaluation.detections]
            evaluation = evaluator.compare(own, sure, model.classes, evaluator.detection_limit(own))
        sides.append(Scored.of(model.classes, own, evaluation))
    return sides


def differences(a: Scored, b: Scored, *, sources: Sequence[Sequence[Sample]]) -> dict[str, Any]:
    """Return the differences in mAP and by class. Both models get the same resamples, of whole sources."""
    number_of = {sample: number for number, source in enumerate(sources) for sample in source}
    source_of, weights = np.array([number_of[sample] for sample in a.samples]), draw_weights(len(sources))
    first, second = (resampled_ap(side.matches, source_of, weights, len(side.classes)) for side in (a, b))
    gaps = np.ma.masked_invalid(second[:, [b.classes.index(name) for name in a.classes]] - first)

    def difference(before: float, after: float, resampled: Any, count: int) -> dict[str, Any]:
        interval = bootstrap_interval(after - before, resampled.compressed().tolist(), count)
        return {"difference": after - before, "difference_interval": interval}

    per_class, truth = {}, a.matches
    for label, name in enumerate(a.classes):
        before, after = (side.evaluation.metrics["per_class"][name] for side in (a, b))
        showing = np.unique(source_of[truth.truth_images[truth.is_counted & (truth.truth_labels == label)]])
        if len(showing):
            per_class[name] = {"a": before, "b": after} | difference(before, after, gaps[:, label], len(showing))
    overall = difference(a.evaluation.metrics["map"], b.evaluation.metrics["map"], gaps.mean(1), len(sources))
    return overall | {"per_class": per_class, "sources": len(sources)}


def _unseen_by_both(
    paths: Sequence[Path], data: Path | None, split: str | None, observer: Observer
) -> tuple[Dataset, str]:
    records = [ModelData(path) for path in reversed(paths)]
    dataset = next((record for record in records if record.exists), records[0]).read_whole(data)
    split = split or ("test" if any(not s.ignored.all() for s in dataset.splits.get("test", ())) else None)
    chosen = split
    for record in sorted(records, key=lambda record: not record.metrics):
        dataset, chosen = record.unseen(dataset, split, observer)
    assert chosen
    return dataset, chosen


def _examples(a: Scored, b: Scored) -> list[Example]:
    """Return the images on which the two make the most different numbers of mistakes."""
    errors = np.array([side.matches.errors_by_image(side.conf, len(a.samples)) for side in (a, b)])
    gaps, examples = np.abs(errors[1] - errors[0]), []
    for index in np.argsort(-gaps, kind="stable")[: min(SHOWN_IMAGES, np.count_nonzero(gaps))]:
        found = []
        for side in (a, b):
            rows = side.evaluation.detections[index]
            rows = rows[rows[:, 4] > side.conf]
            rows[:, 5] = [a.classes.index(side.classes[int(label)]) for label in rows[:, 5]]
            found.append(rows)
        examples.append(Example(a.samples[index], a.classes, found, errors[:, index].tolist()))
    return examples
