"""`nasyolo check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from nasyolo.cli.console import console, print_facts, print_json
from nasyolo.cli.options import PATH, data_option, examples, json_option, space_argument
from nasyolo.commands.check import check as run_check
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.utils.errors import InputError

# How many places are printed for each kind of flaw. Errors are always printed in full.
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
    result = run_check(space, data, sheet, coco)
    if as_json:
        print_json(result)
    else:
        print_facts(_summary_lines(result))
        if data:
            console().print(*_problem_lines(result["data"]), sep="\n", soft_wrap=True)
    if data and (errors := result["data"]["errors"]):
        raise InputError(errors[0] + f" All {len(errors):,} errors are listed above." * (len(errors) > 1))


def _summary_lines(result: dict[str, Any]) -> dict[str, str]:
    lines = {}
    if "candidates" in result:
        lines["Candidates"] = f"{result['candidates']:,}"
    if repeats := result.get("same_variants"):
        lines["Counted once"] = "; ".join(f"variant '{name}' is the same as '{repeats[name]}'" for name in repeats)
    if model := result.get("model"):
        lines["Model"] = model["description"]
        lines["Parameters"] = f"{model['params']:,} with {model['classes']} classes; {model['params_fused']:,} folded"
        lines["GFLOPs"] = f"{model['gflops']:.2f}"
    if data := result.get("data"):
        lines["Format"] = data["format"]
        lines["Classes"] = ", ".join(data["classes"])
        for name, split in data["splits"].items():
            lines[name.capitalize()] = f"{split['images']:,} images, {split['boxes']:,} boxes"
        lines |= _statistics_lines(data["statistics"]) if data["statistics"] else {}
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


def _statistics_lines(content: dict[str, Any]) -> dict[str, str]:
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
