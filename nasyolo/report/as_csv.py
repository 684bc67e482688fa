"""The report as CSV, with one row for each trial."""

import csv
import json
import statistics
from typing import Any

from rich.console import Console

from nasyolo.report.as_json import summary
from nasyolo.study import Study

# A spreadsheet would run a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@")


def render(study: Study, console: Console) -> None:
    csv.writer(console.file, lineterminator="\n").writerows(table(study))


def table(study: Study) -> list[list[object]]:
    """Return the header and the rows, with no cell that a spreadsheet would run."""
    content = summary(study)
    # These go on every row, because people filter and copy single rows.
    shared = {key: content[key] for key in ("status", "demo", "budget_ms", "device", "runtime", "metric")}
    shared["cautions"] = " ".join(content["cautions"])
    if study.yours:
        shared |= {"your_score": study.score(study.yours), "your_latency_ms": study.yours.cost.latency_ms}
    rows = [_flat(trial) | {"best": trial["number"] == content["best"]} | shared for trial in content["trials"]]
    keys = list(dict.fromkeys(key for row in rows for key in row)) or ["number"]
    return [list(map(_escape, keys)), *([_escape(row.get(key)) for key in keys] for row in rows)]


def _flat(trial: dict[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in trial.items():
        if key.endswith("_interval"):
            cells |= zip((key.replace("interval", end) for end in ("low", "high")), value or (None, None), strict=True)
        elif key != "runs":
            cells[key] = json.dumps(value) if isinstance(value, dict) else value
    for name in trial["runs"][0].get("per_class", ()) if trial["runs"] else ():
        scores = [run["per_class"][name] for run in trial["runs"]]
        cells[f"AP {name}"] = None if None in scores else statistics.fmean(scores)
    return cells


def _escape(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = " ".join(cell.split())
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text
