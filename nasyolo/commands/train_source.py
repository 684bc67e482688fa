"""What `train` is asked to train: a study's best, one of its trials, or an architecture file."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nasyolo.latency import Target
from nasyolo.space import Architecture, read_architecture
from nasyolo.space.bundled import find_space
from nasyolo.space.parser import stated_settings
from nasyolo.study import Study
from nasyolo.study.locate import latest_study
from nasyolo.study.storage import MANIFEST, load_study
from nasyolo.study.study import STANDINGS, STATUSES
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import file_digest, shown


@dataclass(frozen=True)
class TrainSource:
    architecture: Architecture
    name: str  # for the model's folder
    origin: str
    study: Study | None
    stated: Collection[str] = ()  # the settings that its file gives under `train`

    @property
    def target(self) -> Target | None:
        """What it was timed on, and so is delivered for."""
        return self.study.settings.target if self.study else None

    @property
    def precision(self) -> str:
        return self.target.precision if self.target else "fp32"

    def inherit(self, options: TrainingOptions) -> TrainingOptions:
        """The study's data, weights and settings, wherever the user gave none."""
        if self.study is None:
            return options
        settings = self.study.settings
        weights = [settings.weights.get(self.architecture.model, "coco" if settings.weights else "none")]
        if settings.demo and options.data:  # nothing of a demo's set-up suits real data
            return options
        if not (options.data or settings.demo or Path(settings.data).exists()):
            raise InputError(f"The study's data is no longer at {settings.data}. Pass --data with its new place.")
        # What a file says goes before what its study was run with.
        own = {name: getattr(self.architecture.recipe, name) for name in self.stated}
        if not options.weights and (digest := settings.weights_digests.get(self.architecture.model)):
            _require_unchanged(Path(weights[0]), digest)
        return replace(
            options,
            data=options.data or (None if settings.demo else Path(settings.data)),
            weights=options.weights or weights,
            epochs=options.epochs or own.get("epochs", settings.epochs),
            batch=options.batch or own.get("batch", settings.batch),
            seed=settings.seed if options.seed is None else options.seed,
        )


def _require_unchanged(weights: Path, digest: str) -> None:
    if weights.is_file() and file_digest(weights) != digest:
        raise InputError(f"{weights} has changed since the study began from it. Put it back, or name it in --weights.")


def find_source(word: str, study_folder: Path | None) -> TrainSource:
    if word.lower() != "best" and not word.removeprefix("#").isdecimal():
        return _from_file(Path(word), study_folder)
    study = load_study(study_folder or latest_study())
    where = shown(study.folder)
    if study.is_ablation:
        return _from_ablation(word.removeprefix("#"), study)
    if word.lower() == "best":
        if (trial := study.best) is None:
            raise InputError(f"{where} has no finished trial within its budget yet. Repeat its search to resume it.")
        origin = f"trial {trial.number} of {where}: {STANDINGS[study.basis]}"
        origin += f" (so far: the search {STATUSES[study.status]})" if study.status in STATUSES else ""
    else:
        number = int(word.removeprefix("#"))
        if number >= len(study.trials):
            raise InputError(f"{where} has no trial {number}. Its trials run from 0 to {len(study.trials) - 1}.")
        trial = study.trials[number]
        origin = f"trial {number} of {where}" + ("" if study.fits(trial.cost) else ", which is over the budget")
    return TrainSource(trial.architecture, f"{study.folder.resolve().name}-trial{trial.number}", origin, study)


def _from_ablation(word: str, study: Study) -> TrainSource:
    where = shown(study.folder)
    if not word.isdecimal() or int(word) >= len(study.rows):
        raise InputError(
            f"{where} is an ablation, which names no best. Give one of its rows, 0 to {len(study.rows) - 1}, "
            "or name a search with --study."
        )
    row = study.rows[int(word)]
    return TrainSource(
        row.architecture, f"{study.folder.resolve().name}-row{row.number}", f"row {row.number} of {where}", study
    )


def _from_file(file: Path, study_folder: Path | None) -> TrainSource:
    with suppress(InputError):
        file = find_space(file)
    if not file.is_file():
        raise InputError(f"{file}: no such file. `train` takes best, a trial's number or an architecture file.")
    around = (folder for folder in file.resolve().parents[:2] if (folder / MANIFEST).is_file())
    folder = study_folder or next(around, None)
    if folder is None:
        return TrainSource(read_architecture(file), file.stem, str(file), None)
    origin = f"{file}, as set up in {shown(folder)}"
    return TrainSource(read_architecture(file), file.stem, origin, load_study(folder), stated_settings(file))
