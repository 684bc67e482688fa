"""The architecture files that a study keeps for its user."""

from nasyolo.files import write_text
from nasyolo.space import Architecture
from nasyolo.space.words import describe
from nasyolo.study.metric import title
from nasyolo.study.records import Trial
from nasyolo.study.study import Study


def write_architectures(study: Study) -> None:
    """`best.yaml` and the front, or an ablation's rows. Only `best.yaml` is overwritten, when the best changes."""
    for row in study.rows:
        if not (file := study.folder / "rows" / f"row{row.number}.yaml").exists():
            write_text(file, _text(study, row.architecture, f"Row {row.number}"))
    if study.best is None:
        return
    best = study.folder / "best.yaml"
    if not best.exists() or f"# Trial {study.best.number}:" not in best.read_text("utf-8"):
        write_text(best, _trial_text(study, study.best))
    front = {trial.number for trial in study.front}
    for trial in study.in_state("complete"):
        file = study.folder / "front" / f"trial{trial.number}.yaml"
        if trial.number in front and not file.exists():
            write_text(file, _trial_text(study, trial))
        # A file that the user has edited is theirs now.
        elif trial.number not in front and file.exists() and file.read_text("utf-8") == _trial_text(study, trial):
            file.unlink()


def _trial_text(study: Study, trial: Trial) -> str:
    return _text(
        study,
        trial.architecture,
        f"Trial {trial.number}",
        f"{study.score(trial):.1f} {title(study.settings.metric)} after {trial.epochs} epochs",
        "One seed, not confirmed",
        f"{trial.cost.latency_ms:.2f} ms on {study.settings.target}",
    )


def _text(study: Study, architecture: Architecture, name: str, *remarks: str) -> str:
    comments = ["DEMO: found on generated shapes."] * study.settings.demo + [
        f"{name}: {describe(architecture)}",
        *remarks,
    ]
    return "".join(f"# {' '.join(line.split())}\n" for line in comments) + architecture.to_yaml()
