"""A copy of a finished search, for another device or a tighter budget. The original stays as it is."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nasyolo.latency import TimingOptions
from nasyolo.latency.meter import TIMED_TOGETHER, Meter
from nasyolo.latency.meters import meter_for
from nasyolo.latency.timing import Timing
from nasyolo.search import SearchOptions
from nasyolo.search.baselines import ordered, time_baselines
from nasyolo.search.ledger import history_of, open_ledger
from nasyolo.space import Architecture, read_space
from nasyolo.study import Study, Trial
from nasyolo.study.exports import write_architectures
from nasyolo.study.locate import mark_latest
from nasyolo.study.rebudget import repicked
from nasyolo.study.records import UserModel
from nasyolo.study.study import CHECKPOINTS, MANIFEST, SPACE
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import (
    cache_folder,
    first_free,
    numbered,
    path_key,
    refuse_writing_near,
    require_new,
    shown,
    staged,
)
from nasyolo.utils.hardware import choose_device, on_threads
from nasyolo.utils.observer import Observer


@on_threads(1)  # it only traces networks
def retime(
    study: Study, timing: TimingOptions, observer: Observer, budget_ms: float | None = None, out: Path | None = None
) -> Study:
    """Every architecture is timed anew, so that no latency of the old device is left."""
    if study.is_ablation or not study.scored:
        raise InputError(f"{shown(study.folder)} has no front to time: it is an ablation, or has no scores yet.")
    require_new(out, is_folder=True)
    source, old = study.folder.resolve(), study.settings
    folder = out or first_free(source.with_name(f"{source.name}-retimed"))
    refuse_writing_near(Path(old.data), folder, source)
    classes = len(old.val_boxes or (study.scored[0].metrics or {}).get("per_class") or [None])
    timing = replace(timing, precision=timing.precision or ("int8" if old.scored_in == "int8" else None))
    meter = meter_for(timing, choose_device(None), classes, observer, old.class_widths)
    if "int8" in {meter.target.precision} ^ {old.scored_in}:
        raise InputError(
            f"{shown(study.folder)} has scores in {old.scored_in}, which do not hold in {meter.target.precision}. "
            f"Give --precision {old.scored_in}, or run a search with --precision {meter.target.precision}."
        )
    meter.keep_in(kept := cache_folder("timings") / path_key(folder))
    observer.notice(f"Timing {len(study.trials)} trials on {meter.target}.")
    # Anew, since stock sizes that were never timed may fit there.
    budget_ms, space = budget_ms or old.budget_ms or 0, read_space(source / SPACE)
    space = space.limited_to(list(old.weights)) if old.weights else space
    baseline_costs = time_baselines(space.fitted(old.typical.aspect if old.typical else 1), meter, budget_ms)
    spread, reference = meter.calibration_spread, baseline_costs[0][0]
    trials, user_models, final_timing = _timed(study, meter, reference, observer)
    copy = repicked(
        study,
        settings=replace(old, budget_ms=budget_ms, target=meter.target, chip=meter.chip, survey_unsteadiness=spread),
        baseline_costs=baseline_costs,
        trials=trials,
        user_models=user_models,
        finals=replace(study.finals, spread=final_timing.spread, drift=final_timing.drift),
    )
    _write(copy, folder)
    mark_latest(folder)
    shutil.rmtree(kept, ignore_errors=True)
    return Study.open(folder)


def tightened(study: Study, budget_ms: float) -> Study:
    """The copy for that budget, which is made unless one of the study as it now stands is there."""
    source, settings = study.folder.resolve(), replace(study.settings, budget_ms=budget_ms)
    for folder in numbered(source.with_name(f"{source.name}-{budget_ms:g}ms")):
        if not folder.exists():
            break
        with suppress(InputError):
            if not (copy := Study.open(folder)).settings.differences(settings) and _holds_all(copy, study):
                return copy
    _write(repicked(study, settings=settings), folder)
    os.utime(folder / MANIFEST, (0, 0))  # it becomes the latest only once work on it begins
    return Study.open(folder)


def _holds_all(copy: Study, study: Study) -> bool:
    return len(copy.trials) >= len(study.trials) and all(
        own.architecture == trial.architecture and trial.screening in (None, own.screening)
        for own, trial in zip(copy.trials, study.trials, strict=False)
    )


def resuming(study: Study, training: TrainingOptions, seeds: int, **where: Any) -> SearchOptions:
    """What goes on with a study as it was begun, and proposes no new candidate."""
    settings = study.settings
    return SearchOptions(
        space=study.folder / SPACE,
        study=study.folder,
        budget_ms=settings.budget_ms or 0,
        metric=settings.metric,
        trials=study.candidates,
        proxy_epochs=settings.proxy_epochs,
        proxy_images=settings.proxy_images,
        confirm=seeds,
        timing=settings,
        training=TrainingOptions(
            data=training.data or (None if settings.demo else Path(settings.data)),
            weights=training.weights or list(settings.weights.values()) or ["none"],
            epochs=settings.epochs,
            batch=settings.batch,
            seed=settings.seed,
            device=training.device or ("cpu" if settings.trained_on.startswith("CPU") else None),
        ),
        **where,
    )


def _timed(
    study: Study, meter: Meter, reference: Architecture, observer: Observer
) -> tuple[list[Trial], list[UserModel], Timing]:
    for done in range(0, len(study.trials), TIMED_TOGETHER):
        observer.progress("timing", done / len(study.trials), None)
        meter.measure([trial.architecture for trial in study.trials[done : done + TIMED_TOGETHER]], reference)
    finalists = [trial.architecture for trial in study.trials if trial.finalist]
    together = [*finalists, *(model.architecture for model in study.user_models)]
    costs, timing = meter.measure_again(together, reference)
    again = {each.deployed_identity: cost for each, cost in zip(together, costs, strict=True)}
    trials, typical = [], study.settings.typical
    for trial in study.trials:
        cost = again.get(trial.architecture.deployed_identity) or meter.measure([trial.architecture], reference)[0]
        around_ms = meter.around_ms(trial.architecture, typical) if typical and trial.finalist else None
        trials.append(replace(trial, cost=replace(cost, around_ms=around_ms), first_ms=None))
    return (
        trials,
        [replace(model, cost=again[model.architecture.deployed_identity]) for model in study.user_models],
        timing,
    )


def _write(study: Study, folder: Path) -> None:
    source, budget = study.folder, study.settings.budget_ms or 0
    fastest = min(study.scored, key=lambda trial: trial.cost.latency_ms)
    # A search takes the sizes that are open to it from its survey.
    baseline_costs = ordered(study.baseline_costs, budget)
    baseline_costs += [(fastest.architecture, fastest.cost)] * (not any(study.fits(cost) for _, cost in baseline_costs))
    with staged(folder, new=True) as draft:
        planned = Study(draft, study.settings, baseline_costs)
        with open_ledger(planned, read_space(source / SPACE), source / SPACE) as ledger:
            for trial, frozen in zip(study.trials, history_of(source), strict=False):
                if trial.state in ("pending", "over_budget"):
                    trial = replace(trial, state="pending" if study.fits(trial.cost) else "over_budget")
                ledger.enter(trial, frozen.params, frozen.distributions)
            for user_models in study.user_models:
                ledger.set_yours(user_models)
            ledger.update_finals(**vars(study.finals))
            write_architectures(ledger.study)
        if (source / CHECKPOINTS).exists():
            shutil.copytree(source / CHECKPOINTS, draft / CHECKPOINTS)
