"""The architecture files that a study keeps for its user."""

import re
from pathlib import Path

from nasyolo.files import write_text
from nasyolo.space import Architecture
from nasyolo.space.words import describe
from nasyolo.study.metric import title
from nasyolo.study.records import Trial
from nasyolo.study.study import Study


def write_architectures(study: Study) -> None:
    """`best.yaml` and the front, or an ablation's rows. An edited file stays, unless another trial becomes best."""
    for row in study.rows:
        if not (file := study.folder / "rows" / f"row{row.number}.yaml").exists():
            write_text(file, _text(study, row.architecture, f"Row {row.number}"))
    best = study.folder / "best.yaml"
    if study.best is None:
        if best.exists() and any(_is_ours(best, trial) for trial in study.trials):
            best.unlink()
    elif _is_ours(best, study.best) or f"# Trial {study.best.number}:" not in best.read_text("utf-8"):
        write_text(best, _trial_text(study, study.best))
    front = {trial.number for trial in study.front}
    for trial in study.trials:
        if _is_ours(file := study.folder / "front" / f"trial{trial.number}.yaml", trial):
            if trial.number in front:
                write_text(file, _trial_text(study, trial))
            else:
                file.unlink(missing_ok=True)


def _is_ours(file: Path, trial: Trial) -> bool:
    """Missing, or unedited below its heading."""
    return not file.exists() or re.sub(r"\A(#.*\n)*", "", file.read_text("utf-8")) == trial.architecture.to_yaml()


def _trial_text(study: Study, trial: Trial) -> str:
    runs, verdict = study.row(trial).trials, study.confirmation.verdict(trial.number)
    seeds = f"The mean of {len(runs)} fresh seeds" if study.is_confirmed(trial) else "One seed, not confirmed"
    return _text(
        study,
        trial.architecture,
        f"Trial {trial.number}",
        f"{study.score(trial):.1f} {title(study.settings.metric)} after {runs[0].epochs:g} epochs",
        seeds + (f"; against stock: {verdict}" if verdict else ""),
        f"{trial.cost.latency_ms:.2f} ms on {study.settings.target}",
    )


def _text(study: Study, architecture: Architecture, name: str, *remarks: str) -> str:
    comments = ["DEMO: found on generated shapes."] * study.settings.demo + [
        f"{name}: {describe(architecture)}",
        *remarks,
    ]
    return "".join(f"# {' '.join(line.split())}\n" for line in comments) + architecture.to_yaml()
