"""`nasyolo check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from nasyolo.cli.console import console
from nasyolo.cli.options import PATH, data_option, json_option
from nasyolo.report.facts import facts
from nasyolo.space import Architecture, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.space.words import describe

COCO_CLASSES = 80


@click.command()
@click.argument("space", type=PATH, required=False)
@data_option
@json_option
def check(space: Path | None, data: Path | None, as_json: bool) -> None:
    """Check a space or architecture file, a dataset, or both, without training."""
    if space is None and data is None:
        raise click.UsageError("Give a SPACE, --data, or both.")
    result: dict[str, Any] = {}
    parsed = read_space(space) if space else None
    if data:
        result["data"] = _data(data)
        parsed = parsed and parsed.fitted(result["data"]["statistics"]["aspect"])
    if parsed:
        result["candidates"] = count_candidates(parsed)
        if result["candidates"] == 1:
            result["model"] = _model(parsed.first(), len(result["data"]["classes"]) if data else COCO_CLASSES)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        console().print(facts(_lines(result)))


def _model(architecture: Architecture, classes: int) -> dict[str, Any]:
    from nasyolo.cost.counts import count
    from nasyolo.models.build import build

    counts = count(build(architecture, classes), architecture.imgsz)
    return {"description": describe(architecture), "classes": classes, **asdict(counts)}


def _data(path: Path) -> dict[str, Any]:
    from nasyolo.data import read_dataset
    from nasyolo.data.statistics import Statistics

    dataset = read_dataset(path)
    splits = {
        name: {"images": len(samples), "boxes": sum(len(sample.labels) for sample in samples)}
        for name, samples in dataset.splits.items()
    }
    return {
        "format": dataset.format,
        "classes": dataset.classes,
        "splits": splits,
        "statistics": asdict(Statistics.of(dataset.splits["train"])),
        "problems": dataset.problems,
    }


def _lines(result: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if "candidates" in result:
        lines["Candidates"] = f"{result['candidates']:,}"
    if model := result.get("model"):
        lines["Model"] = model["description"]
        lines["Parameters"] = f"{model['params']:,} with {model['classes']} classes; {model['params_fused']:,} folded"
        lines["GFLOPs"] = f"{model['gflops']:.2f}"
    if data := result.get("data"):
        lines["Format"] = data["format"]
        lines["Classes"] = ", ".join(data["classes"])
        for name, split in data["splits"].items():
            lines[name.capitalize()] = f"{split['images']:,} images, {split['boxes']:,} boxes"
        lines |= _statistics(data["statistics"])
        lines["Problems"] = "\n".join(data["problems"]) or "none"
    return lines


def _statistics(content: dict[str, Any]) -> dict[str, str]:
    from nasyolo.data.statistics import Statistics

    statistics = Statistics(**content)
    side, aspect, shares = statistics.long_side, statistics.aspect, statistics.orientations_in_words

    def spread(shares: dict[int, float]) -> str:
        return ", ".join(f"{percentile}% under {side * share:.0f}" for percentile, share in shares.items())

    return {
        "Images": f"typically {side} px long; {shares}; `rect` makes 640 into {DEFAULT_SIZE.fitted(aspect)}",
        "Objects": f"{statistics.objects_per_image:.1f} in an image, and at most {statistics.most_objects}",
        "Their size": f"{spread(statistics.object_sizes)} px, as the root of the area",
        "Their length": f"{spread(statistics.object_lengths)} px",
    }
