"""`nasyolo check`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from nasyolo.cli.console import console
from nasyolo.cli.options import PATH, data_option, examples, json_option, space_argument
from nasyolo.report.facts import facts
from nasyolo.space import Architecture, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.space.words import describe
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_new

COCO_CLASSES = 80
# Of each kind of flaw. Errors are all shown.
SHOWN_PLACES = 20


@click.command(epilog=examples("check edge", "check --data pets/ --sheet sample.jpg"))
@space_argument(required=False)
@data_option
@click.option("--sheet", type=PATH, metavar="FILE", help="Draw sample images with their boxes into this .jpg or .png.")
@click.option("--coco", type=PATH, metavar="DIR", help="Write what a training would read, as COCO JSON for each split.")
@json_option
def check(space: Path | None, data: Path | None, sheet: Path | None, coco: Path | None, as_json: bool) -> None:
    """Check a space or architecture file, a dataset, or both, without training."""
    if space is None and data is None:
        raise click.UsageError("Give a SPACE, --data, or both.")
    if (sheet or coco) and data is None:
        raise click.UsageError(f"--{'sheet' if sheet else 'coco'} needs --data.")
    require_new(coco, is_folder=True, option="--coco")
    result: dict[str, Any] = {}
    parsed = read_space(space) if space else None
    if data:
        result["data"] = _data(data, sheet, coco)
        parsed = parsed and parsed.fitted((result["data"]["statistics"] or {"aspect": 1})["aspect"])
    if parsed:
        result["candidates"], result["same_variants"] = count_candidates(parsed), parsed.repeats
        if result["candidates"] == 1:
            result["model"] = _model(parsed.first(), len(result["data"]["classes"]) if data else COCO_CLASSES)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        console().print(facts(_lines(result)))
        if data:
            console().print(*_problem_lines(result["data"]), sep="\n", soft_wrap=True)
    if data and (errors := result["data"]["errors"]):
        raise InputError(errors[0] + f" All {len(errors):,} errors are listed above." * (len(errors) > 1))


def _model(architecture: Architecture, classes: int) -> dict[str, Any]:
    from nasyolo.models.build import build
    from nasyolo.models.counts import count

    counts = count(build(architecture, classes), architecture.imgsz)
    return {"description": describe(architecture), "classes": classes, **asdict(counts)}


def _data(path: Path, sheet: Path | None, coco: Path | None) -> dict[str, Any]:
    from nasyolo.data import inspect_dataset
    from nasyolo.data.audit import audit_pixels
    from nasyolo.data.coco_writer import write_coco
    from nasyolo.data.sheet import write_sheet
    from nasyolo.data.statistics import Statistics

    dataset = inspect_dataset(path)
    audit_pixels(dataset)
    findings = dataset.findings
    if drawn := sheet and not findings.errors:
        write_sheet(dataset, sheet)
    if written := coco and not findings.errors:
        write_coco(dataset, coco)
    splits = {
        name: {"images": len(samples), "boxes": sum(int((sample.labels >= 0).sum()) for sample in samples)}
        for name, samples in dataset.splits.items()
    }
    return {
        "format": dataset.format,
        "classes": dataset.classes,
        "splits": splits,
        "statistics": None if findings.errors else asdict(Statistics.of(dataset.splits["train"])),
        "problems": [*findings.errors, *findings.notices],
        "errors": findings.errors,
        "flaws": {kind: places for kind, places in findings.flaws.items() if places},
        "remarks": findings.remarks,
        "sheet": str(sheet) if drawn else None,
        "coco": str(coco) if written else None,
    }


def _lines(result: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if "candidates" in result:
        lines["Candidates"] = f"{result['candidates']:,}"
    if repeats := result.get("same_variants"):
        lines["Counted once"] = "; ".join(
            f"variant '{later}' is the same as '{first}'" for later, first in repeats.items()
        )
    if model := result.get("model"):
        lines["Model"] = model["description"]
        lines["Parameters"] = f"{model['params']:,} with {model['classes']} classes; {model['params_fused']:,} folded"
        lines["GFLOPs"] = f"{model['gflops']:.2f}"
    if data := result.get("data"):
        lines["Format"] = data["format"]
        lines["Classes"] = ", ".join(data["classes"])
        for name, split in data["splits"].items():
            lines[name.capitalize()] = f"{split['images']:,} images, {split['boxes']:,} boxes"
        lines |= _statistics(data["statistics"]) if data["statistics"] else {}
        lines |= {label: data[key] for key, label in (("sheet", "Sheet"), ("coco", "COCO")) if data[key]}
    return lines


def _problem_lines(data: dict[str, Any]) -> Iterator[str]:
    yield "" if data["problems"] else "\nNo problems."
    yield from data["remarks"]
    for kind, places in data["flaws"].items():
        yield f"{kind}: {len(places):,}"
        yield from (f"  {place}" for place in places[:SHOWN_PLACES])
        if len(places) > SHOWN_PLACES:
            yield f"  and {len(places) - SHOWN_PLACES:,} more, which --json lists"
    if data["errors"]:
        yield f"Errors, which stop a run: {len(data['errors']):,}"
        yield from (f"  {error}" for error in data["errors"])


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
