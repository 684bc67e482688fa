"""The report for scripts."""

import json
from dataclasses import asdict
from typing import Any

from rich.console import Console

from nasyolo.space.words import describe
from nasyolo.study import Study, Trial


def render(study: Study, console: Console) -> None:
    print(json.dumps(summary(study), indent=2), file=console.file)


def summary(study: Study) -> dict[str, Any]:
    settings, front = study.settings, {trial.number for trial in study.front}
    return {
        "study": str(study.folder),
        "demo": settings.demo,
        "data": settings.data,
        "budget_ms": settings.budget_ms,
        **asdict(settings.target),
        "best": study.best.number if study.best else None,
        "pending": len(study.in_state("pending")),
        "trials": [_trial(trial, trial.number in front) for trial in study.trials if trial.state != "pending"],
    }


def _trial(trial: Trial, on_front: bool) -> dict[str, Any]:
    complete = trial.state == "complete"
    return {
        "number": trial.number,
        "state": trial.state,
        "architecture": trial.architecture.to_dict(),
        "description": describe(trial.architecture),
        "variant": trial.variant,
        "stock": trial.architecture.is_stock,
        "on_front": on_front,
        "map": trial.map if complete else None,
        "map_interval": None,
        "seeds": int(complete),
        "epochs": trial.epochs,
        "confirmed": False,
        "verdict": None,
        **asdict(trial.cost),
        "seconds": trial.seconds,
        "metrics": trial.metrics,
        "error": trial.error,
    }
