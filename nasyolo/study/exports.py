"""Writes the architecture files that a study keeps for its user."""

import re
from pathlib import Path

from nasyolo.space import Architecture
from nasyolo.study.records import Trial
from nasyolo.study.study import Study
from nasyolo.utils.files import write_text

BEST = "best.yaml"
# What `_trial_text` puts above an architecture. The score and the latency change as a search goes on.
HEADING = (
    r"(# DEMO: found on generated shapes\.\n)?# Trial {number}: {description}\n# [\d.]+ {metric} after [\d.]+ epochs\n"
    r"# (One seed, not confirmed|The mean of \d+ fresh seeds(; against (stock|your model): \w+)?)\n"
    r"# [\d.]+ ms on {target}\n"
)


def write_architectures(study: Study) -> None:
    """Write `best.yaml` and the front, or an ablation's rows. A file that the user has edited is never touched."""
    for row in study.rows:
        if not (file := study.folder / "rows" / f"row{row.number}.yaml").exists():
            write_text(file, _text(study, row.architecture, f"Row {row.number}: {row.trials[0].description}"))
    if not is_edited(study, best := study.folder / BEST):
        write_text(best, _trial_text(study, study.best)) if study.best else best.unlink(missing_ok=True)
    kept = {trial.number for trial in (*study.front, study.best) if trial}
    for trial in study.trials:
        if not is_edited(study, file := study.folder / "front" / f"trial{trial.number}.yaml"):
            write_text(file, _trial_text(study, trial)) if trial.number in kept else file.unlink(missing_ok=True)


def is_edited(study: Study, file: Path) -> bool:
    """Return whether a trial's file differs from what we wrote, even by a comment."""
    if not file.exists():
        return False
    text = file.read_text("utf-8", "replace")
    if not (named := re.search(r"^# Trial (\d+):", text, re.MULTILINE)) or int(named[1]) >= len(study.trials):
        return True
    trial = study.trials[int(named[1])]
    parts = {
        "description": trial.description,
        "metric": study.metric_title,
        "target": study.settings.target_of(trial.architecture),
    }
    heading = HEADING.format(number=named[1], **{name: re.escape(_line(part)) for name, part in parts.items()})
    return not re.fullmatch(heading + re.escape(trial.architecture.to_yaml()), text)


def _line(text: object) -> str:
    return " ".join(str(text).split())


def _trial_text(study: Study, trial: Trial) -> str:
    runs, verdict = study.row(trial).trials, study.verdict(trial)
    seeds = f"The mean of {len(runs)} fresh seeds" if study.is_confirmed(trial) else "One seed, not confirmed"
    return _text(
        study,
        trial.architecture,
        f"Trial {trial.number}: {trial.description}",
        f"{study.score(trial):.1f} {study.metric_title} after {runs[0].epochs:g} epochs",
        seeds + (f"; against {'your model' if study.yours else 'stock'}: {verdict}" if verdict else ""),
        f"{trial.cost.latency_ms:.2f} ms on {study.settings.target_of(trial.architecture)}",
    )


def _text(study: Study, architecture: Architecture, *remarks: str) -> str:
    comments = ["DEMO: found on generated shapes."] * study.settings.demo + list(remarks)
    return "".join(f"# {_line(line)}\n" for line in comments) + architecture.to_yaml()
