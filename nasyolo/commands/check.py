"""Checks a space, a dataset or both, without training."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from nasyolo.space import Architecture, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.describe import describe
from nasyolo.utils.files import require_new

COCO_CLASSES = 80


def check(space_file: Path | None, data: Path | None, sheet: Path | None, coco: Path | None) -> dict[str, Any]:
    """Return what `check --json` prints. A bad space raises at once. A dataset's errors are listed in the result."""
    require_new(coco, is_folder=True, option="--coco")
    space = read_space(space_file) if space_file else None
    result: dict[str, Any] = {"data": _check_data(data, sheet, coco)} if data else {}
    if space:
        if data:
            space = space.fitted(statistics["aspect"] if (statistics := result["data"]["statistics"]) else 1)
        result["candidates"], result["same_variants"] = count_candidates(space), space.repeats
        if result["candidates"] == 1:
            result["model"] = _describe_model(space.first(), len(result["data"]["classes"]) if data else COCO_CLASSES)
    return result


def _describe_model(architecture: Architecture, classes: int) -> dict[str, Any]:
    # Imported late, so that a bad space is refused before torch loads.
    from nasyolo.models.build import build
    from nasyolo.models.counts import count

    counts = count(build(architecture, classes), architecture.imgsz)
    return {"description": describe(architecture), "classes": classes, **asdict(counts)}


def _check_data(path: Path, sheet: Path | None, coco: Path | None) -> dict[str, Any]:
    from nasyolo.data import inspect_dataset
    from nasyolo.data.coco_writer import write_coco
    from nasyolo.data.draw import write_sheet
    from nasyolo.data.leaks import audit_pixels
    from nasyolo.data.statistics import Statistics

    dataset = inspect_dataset(path)
    audit_pixels(dataset)
    findings = dataset.findings
    if findings.errors:
        sheet = coco = None
    if sheet:
        write_sheet(dataset, sheet)
    if coco:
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
        "sheet": str(sheet) if sheet else None,
        "coco": str(coco) if coco else None,
    }
