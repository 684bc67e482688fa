"""The report for scripts."""

import json
from dataclasses import asdict
from typing import Any

from rich.console import Console

from nasyolo.space.words import describe
from nasyolo.study import Study
from nasyolo.study.rows import Estimate, Row


def render(study: Study, console: Console) -> None:
    print(json.dumps(summary(study), indent=2), file=console.file)


def summary(study: Study) -> dict[str, Any]:
    """An ablation's `trials` are its rows."""
    settings = study.settings
    finished = [trial for trial in study.trials if trial.state != "pending"]
    entries = study.rows or [Row(t.number, t.architecture, t.variant, t.cost, [t]) for t in finished]
    return {
        "study": str(study.folder),
        "demo": settings.demo,
        "data": settings.data,
        "metric": settings.metric,
        "budget_ms": settings.budget_ms,
        **asdict(settings.target),
        "best": study.best.number if study.best else None,
        "baseline": baseline.number if (baseline := study.baseline_row or study.baseline) else None,
        "pending": len(study.in_state("pending")),
        "trials": [_entry(study, row) for row in entries if any(trial.state != "pending" for trial in row.trials)],
    }


def _entry(study: Study, row: Row) -> dict[str, Any]:
    metric, baseline = study.settings.metric, study.baseline_row
    runs = [trial for trial in row.trials if trial.state != "pending"]
    complete = [trial for trial in runs if trial.state == "complete"]
    gain = row.gain_over(baseline, metric) if baseline else None
    return {
        "number": row.number,
        "state": (complete or runs)[0].state,
        "architecture": row.architecture.to_dict(),
        "description": describe(row.architecture),
        "variant": row.variant,
        "stock": row.architecture.is_stock,
        "on_front": any(trial.number == row.number for trial in study.front),
        **_estimate("map", row.estimate("map")),
        **_estimate("score", row.estimate(metric)),
        **_estimate("difference", gain),
        "seeds": len(complete),
        "epochs": (complete or runs)[0].epochs,
        "confirmed": False,
        "verdict": None,
        **asdict(row.cost),
        "fps": row.cost.fps,
        "seconds": sum(trial.seconds for trial in runs),
        "runs": [{"seed": trial.seed, **(trial.metrics or {})} for trial in complete],
        "error": next((trial.error for trial in runs if trial.error), None),
    }


def _estimate(name: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate and estimate.mean, f"{name}_interval": estimate and estimate.interval}
