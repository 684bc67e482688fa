"""The report as JSON, for scripts."""

import json
from dataclasses import asdict
from typing import Any

from rich.console import Console

from nasyolo.report.findings import cautions, study_command
from nasyolo.report.own_model import is_reached
from nasyolo.study import Study
from nasyolo.study.effects import effects
from nasyolo.study.intervals import Estimate
from nasyolo.study.records import Run, Trial, UserModel
from nasyolo.study.rows import Row
from nasyolo.study.settling import unsettled
from nasyolo.study.standings import Standing


def render(study: Study, console: Console) -> None:
    print(json.dumps(summary(study), indent=2), file=console.file)


def summary(study: Study) -> dict[str, Any]:
    """Return the report as plain data. For an ablation, `trials` holds its rows."""
    settings, best = study.settings, study.best
    entries = study.rows or [study.row(trial) for trial in study.trials]
    return {
        "study": str(study.folder),
        "status": study.status,
        "demo": settings.demo,
        "data": settings.data,
        "training_images": settings.proxy_images or settings.images,
        "val_boxes": settings.val_boxes,
        "metric": settings.metric,
        "budget_ms": settings.budget_ms,
        **{name: getattr(settings, name) for name in ("speedup", "max_drop", "max_size_mb")},
        **asdict(settings.target),
        "scored_in": settings.scored_in,
        "best": best.number if best else None,
        "best_basis": study.basis if best else None,
        "answer": _answer(study, study.answer) if study.answer else None,
        "not_settled": asdict(doubt) if (doubt := unsettled(study)) else None,
        "confirm_command": study_command(study, "confirm") if best and not study.is_confirmed(best) else None,
        "baseline": baseline.number if (baseline := study.baseline_row or study.baseline) else None,
        "pending": len(study.in_state("pending")),
        "cautions": cautions(study),
        "your_models": [_user_model(study, model) for model in study.user_models],
        "trials": [_entry(study, row) for row in entries if any(trial.state != "pending" for trial in row.trials)],
        "effects": [asdict(effect) for effect in effects(study)],
    }


def _entry(study: Study, row: Row) -> dict[str, Any]:
    metric, confirmation = study.settings.metric, study.confirmation
    runs = [trial for trial in row.trials if trial.state != "pending"]
    scored = [trial for trial in runs if trial.is_scored]
    spent: list[Trial | Run] = [*runs] if study.is_ablation else [study.trials[row.number], *row.trials[0].runs]
    return {
        "number": row.number,
        "state": (scored or runs)[0].state,
        "architecture": row.architecture.to_dict(),
        "description": row.trials[0].description,
        "variant": row.variant,
        "stock": row.is_stock,
        "on_front": any(trial.number == row.number for trial in study.front),
        **_estimate("map", row.estimate("map")),
        **_estimate("score", row.estimate(metric)),
        **_difference(study, row),
        "seeds": len(scored),
        "epochs": (scored or runs)[0].epochs,
        "confirmed": row.number in confirmation.rows,
        "verdict": None if study.is_ablation else study.verdict(study.trials[row.number]),
        "seeds_needed": prospect.seeds
        if (prospect := confirmation.promising.get(row.number)) and not study.yours
        else None,
        "precision": study.settings.target_of(row.architecture).precision,
        **asdict(row.cost),
        "stages_ms": row.trials[0].stages_ms,
        "fps": row.cost.fps,
        "seconds": sum(training.seconds for training in spent),
        "runs": [{"seed": trial.seed, **(trial.metrics or {})} for trial in scored],
        "error": next((trial.error for trial in runs if trial.error), None),
    }


def _difference(study: Study, row: Row) -> dict[str, Any]:
    paired, baseline = study.confirmation.paired, study.baseline_row
    if study.yours and row.estimate(study.settings.metric):
        standing = study.standing(study.trials[row.number])
        return {"difference": standing.difference, "difference_interval": standing.interval}
    if paired and row.number in paired.scores and row.number != paired.control:
        return {"difference": paired.difference(row.number), "difference_interval": paired.interval(row.number)}
    return _estimate("difference", row.gain_over(baseline, study.settings.metric) if baseline else None)


def _answer(study: Study, answer: Standing) -> dict[str, Any]:
    model = answer.model
    return {
        "trial": model.number if isinstance(model, Trial) else None,
        "your_model": study.user_models.index(model) if isinstance(model, UserModel) else None,
        "speedup": answer.speedup,
        "difference": answer.difference,
        "difference_interval": answer.interval,
        "verdict": answer.verdict,
        "reached": is_reached(study, answer),
    }


def _user_model(study: Study, model: UserModel) -> dict[str, Any]:
    return {
        "file": model.name,
        "architecture": model.architecture.to_dict(),
        "changed": model.changed,
        "precision": study.settings.target_of(model.architecture).precision,
        "score": study.score_of(model),
        "beaten_by": study.confirmation.above(study.score_of(model)),
        **model.metrics,
        **asdict(model.cost),
    }


def _estimate(name: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate and estimate.mean, f"{name}_interval": estimate and estimate.interval}
