"""A copy of a finished search, for another device or a tighter budget. The original stays as it is."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from nasyolo.cost import TimingOptions
from nasyolo.cost.meter import Meter
from nasyolo.cost.meters import meter_for
from nasyolo.errors import InputError
from nasyolo.files import first_free, shown, staged
from nasyolo.hardware import choose_device
from nasyolo.observer import Observer
from nasyolo.search import SearchOptions
from nasyolo.search.ledger import history_of, open_ledger
from nasyolo.search.legs import CHECKPOINTS
from nasyolo.search.survey import ordered
from nasyolo.space import read_space
from nasyolo.study import Study, Trial
from nasyolo.study.exports import write_architectures
from nasyolo.study.locate import mark_latest
from nasyolo.study.repick import repicked
from nasyolo.study.study import SPACE
from nasyolo.training import TrainingOptions


def retime(
    study: Study, timing: TimingOptions, observer: Observer, budget_ms: float | None = None, out: Path | None = None
) -> Study:
    """Every architecture is timed anew, so that no latency of the old device is left."""
    if study.is_ablation or not study.scored:
        raise InputError(f"{shown(study.folder)} has no front to time: it is an ablation, or has no scores yet.")
    folder = _place(out, study.folder.resolve(), "retimed")
    torch.set_num_threads(1)  # it only traces networks
    meter = meter_for(
        timing, choose_device(None), len(study.settings.val_boxes) or 1, observer, study.settings.class_widths
    )
    meter.keep_in(folder.with_name(f".{folder.name}"))
    observer.notice(f"Timing {len(study.trials)} trials on {meter.target}.")
    trials = _timed(study, meter, observer)
    reference = study.survey[0][0]
    survey = [(each, meter.measure([each], reference)[0]) for each, _ in study.survey]
    yours = [replace(each, cost=meter.measure([each.architecture], reference)[0]) for each in study.yours]
    settings = replace(
        study.settings,
        budget_ms=budget_ms or study.settings.budget_ms,
        target=meter.target,
        chip=meter.chip,
        survey_unsteadiness=meter.calibration_unsteadiness,
    )
    finals = replace(study.finals, unsteadiness=0, drift=0)
    copy = _write(repicked(study, settings=settings, survey=survey, trials=trials, yours=yours, finals=finals), folder)
    shutil.rmtree(folder.with_name(f".{folder.name}"), ignore_errors=True)
    return copy


def tightened(study: Study, budget_ms: float) -> Study:
    """The copy for that budget, which is made the first time."""
    folder = (source := study.folder.resolve()).with_name(f"{source.name}-{budget_ms:g}ms")
    if folder.exists():
        return Study.open(folder)
    return _write(repicked(study, settings=replace(study.settings, budget_ms=budget_ms)), folder)


def resuming(study: Study, timing: TimingOptions, training: TrainingOptions, seeds: int) -> SearchOptions:
    """What goes on with a study as it was begun, and tries no new candidate."""
    settings, target = study.settings, study.settings.target
    if target.runtime != "command":
        device = timing.device or ("cpu" if target.threads else None)
        timing = replace(timing, device=device, runtime=target.runtime, threads=target.threads or 1)
    return SearchOptions(
        space=study.folder / SPACE,
        study=study.folder,
        budget_ms=settings.budget_ms or 0,
        metric=settings.metric,
        trials=sum(t.state != "over_budget" and not t.architecture.is_stock for t in study.trials) or 1,
        proxy_epochs=settings.proxy_epochs,
        proxy_images=settings.proxy_images,
        confirm=seeds,
        timing=replace(timing, precision=target.precision),
        training=TrainingOptions(
            data=training.data or (None if settings.demo else Path(settings.data)),
            weights=training.weights or list(settings.weights.values()) or ["none"],
            epochs=settings.epochs,
            batch=settings.batch,
            seed=settings.seed,
            device=training.device or ("cpu" if settings.trained_on.startswith("CPU") else None),
        ),
    )


def _place(out: Path | None, source: Path, ending: str) -> Path:
    if out and out.exists():
        raise InputError(f"{out} already exists and is never overwritten. Give --out a new folder.")
    return out or first_free(source.with_name(f"{source.name}-{ending}"))


def _timed(study: Study, meter: Meter, observer: Observer) -> Sequence[Trial]:
    reference = study.survey[0][0]
    meter.calibrate([reference])
    for done, trial in enumerate(study.trials):
        observer.progress("timing", done / len(study.trials), None)
        meter.measure([trial.architecture], reference)
    if finalists := [trial.architecture for trial in study.trials if trial.finalist]:
        meter.measure_again(finalists, reference)
    costs = meter.measure([trial.architecture for trial in study.trials], reference)
    return [replace(trial, cost=cost, first_ms=None) for trial, cost in zip(study.trials, costs, strict=True)]


def _write(study: Study, folder: Path) -> Study:
    source, budget = study.folder, study.settings.budget_ms or 0
    fastest = min(study.scored, key=lambda trial: trial.cost.latency_ms)
    # A search takes the sizes that are open to it from its survey.
    survey = ordered(study.survey, budget)
    survey += [(fastest.architecture, fastest.cost)] * (not any(study.fits(cost) for _, cost in survey))
    with staged(folder) as draft:
        planned = Study(draft, study.settings, survey)
        with open_ledger(planned, read_space(source / SPACE), source / SPACE) as ledger:
            for trial, frozen in zip(study.trials, history_of(source), strict=False):
                if trial.state in ("pending", "over_budget"):
                    trial = replace(trial, state="pending" if study.fits(trial.cost) else "over_budget")
                ledger.enter(trial, frozen.params, frozen.distributions)
            for yours in study.yours:
                ledger.add_yours(yours)
            ledger.update_finals(**vars(study.finals))
            write_architectures(ledger.study)
        if (source / CHECKPOINTS).exists():
            shutil.copytree(source / CHECKPOINTS, draft / CHECKPOINTS)
    mark_latest(folder)
    return Study.open(folder)
