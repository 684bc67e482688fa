"""Finds what `train` is asked to train: a study's best, one of its trials, or an architecture file."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nasyolo.latency import Target
from nasyolo.space import Architecture, read_architecture, read_space
from nasyolo.space.bundled import find_space
from nasyolo.space.parser import stated_settings
from nasyolo.study import Study
from nasyolo.study.locate import latest_study
from nasyolo.study.records import UserModel
from nasyolo.study.storage import MANIFEST, load_study
from nasyolo.study.study import STANDINGS, STATUSES
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import display_path, file_digest


@dataclass(frozen=True)
class TrainSource:
    architecture: Architecture
    name: str  # for the model's folder
    origin: str
    study: Study | None
    stated: Collection[str] = ()  # the settings that its file gives under `train`
    keeps_activation: bool = False  # its file names none, so it has that of the weights
    unchanged: bool = False  # the user's weights are delivered with no training

    def fitted(self, aspect: float, activations: Mapping[str, str]) -> Architecture:
        """Return the architecture for images of this shape, and for weights with these activations."""
        form = self.architecture.fitted(aspect).starting_from(activations)
        return replace(form, activation=form.stock_activation) if self.keeps_activation else form

    @property
    def target(self) -> Target | None:
        """Return what the study timed on. The model is delivered for that."""
        return self.study.settings.target if self.study else None

    @property
    def precision(self) -> str:
        return self.architecture.precision or (self.target.precision if self.target else "fp32")

    def inherit(self, options: TrainingOptions) -> TrainingOptions:
        """Return the options with the study's data, weights and settings wherever the user gave none."""
        if self.study is None:
            return options
        settings = self.study.settings
        weights = [settings.weights.get(self.architecture.model, "coco" if settings.weights else "none")]
        if settings.demo and options.data:  # nothing of a demo's set-up suits real data
            return options
        if not (options.data or settings.demo or Path(settings.data).exists()):
            raise InputError(f"The study's data is no longer at {settings.data}. Pass --data with its new place.")
        # A setting in the architecture file overrides the study's.
        from_file = {name: getattr(self.architecture.recipe, name) for name in self.stated}
        file, digest = Path(weights[0]), settings.weights_digests.get(self.architecture.model)
        if not options.weights and digest and file.is_file() and file_digest(file) != digest:
            raise InputError(f"{file} has changed since the study began from it. Put it back, or name it in --weights.")
        return replace(
            options,
            data=options.data or (None if settings.demo else Path(settings.data)),
            weights=options.weights or weights,
            epochs=options.epochs or from_file.get("epochs", settings.epochs),
            batch=options.batch or from_file.get("batch", settings.batch),
            seed=settings.seed if options.seed is None else options.seed,
        )


def find_source(word: str, study_folder: Path | None) -> TrainSource:
    if word.lower() != "best" and not word.removeprefix("#").isdecimal():
        return _from_file(Path(word), study_folder)
    study = load_study(study_folder or latest_study())
    where, name = display_path(study.folder), study.folder.resolve().name
    number = None if word.lower() == "best" else int(word.removeprefix("#"))
    if study.is_ablation:
        if number is None or number >= len(study.rows):
            raise InputError(
                f"{where} is an ablation, which names no best. Give one of its rows, 0 to {len(study.rows) - 1}, "
                "or name a search with --study."
            )
        row = study.rows[number]
        return TrainSource(row.architecture, f"{name}-row{row.number}", f"row {row.number} of {where}", study)
    if number is None and study.answer and isinstance(yours := study.answer.model, UserModel):
        return TrainSource(
            yours.architecture, f"{name}-yours", f"{yours.description}, in {where}", study, unchanged=True
        )
    if number is None:
        if (trial := study.best) is None:
            raise InputError(f"{where} has no finished trial within its budget yet. Repeat its search to resume it.")
        origin = f"trial {trial.number} of {where}: " + STANDINGS[study.basis].format(
            baseline="your model" if study.yours else "stock"
        )
        origin += f" (so far: the search {STATUSES[study.status]})" if study.status in STATUSES else ""
    else:
        if number >= len(study.trials):
            raise InputError(f"{where} has no trial {number}. Its trials run from 0 to {len(study.trials) - 1}.")
        trial = study.trials[number]
        origin = f"trial {number} of {where}" + ("" if study.fits(trial.cost) else ", which is over the budget")
    return TrainSource(trial.architecture, f"{name}-trial{trial.number}", origin, study)


def _from_file(file: Path, study_folder: Path | None) -> TrainSource:
    with suppress(InputError):
        file = find_space(file)
    if not file.is_file():
        raise InputError(f"{file}: no such file. `train` takes best, a trial's number or an architecture file.")
    around = (folder for folder in file.resolve().parents[:2] if (folder / MANIFEST).is_file())
    folder = study_folder or next(around, None)
    architecture, keeps_activation = read_architecture(file), not any(read_space(file).variants[0].activations)
    if folder is None:
        return TrainSource(architecture, file.stem, str(file), None, keeps_activation=keeps_activation)
    origin = f"{file}, as set up in {display_path(folder)}"
    return TrainSource(architecture, file.stem, origin, load_study(folder), stated_settings(file), keeps_activation)
