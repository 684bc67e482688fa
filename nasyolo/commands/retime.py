"""`nasyolo retime`: copies a finished search, with its latencies measured on another device or runtime."""

import shutil
from dataclasses import replace
from pathlib import Path

from nasyolo.latency import TimingOptions
from nasyolo.latency.meter import TIMED_TOGETHER
from nasyolo.latency.meters import meter_for
from nasyolo.search.baselines import retime_together, time_baselines
from nasyolo.search.budget import Budget, largest_stock
from nasyolo.search.optuna_trials import export_to_optuna
from nasyolo.space import read_space
from nasyolo.study import Study
from nasyolo.study.locate import mark_latest
from nasyolo.study.rebudget import rerank, save_reranked
from nasyolo.study.storage import SPACE
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import cache_folder, display_path, first_free, path_key, refuse_writing_near, require_new
from nasyolo.utils.hardware import choose_device, on_threads
from nasyolo.utils.observer import Observer


@on_threads(1)  # it only traces networks
def retime(
    study: Study, timing: TimingOptions, observer: Observer, budget_ms: float | None = None, out: Path | None = None
) -> Study:
    if study.is_ablation or not study.scored:
        raise InputError(f"{display_path(study.folder)} has no front to time: it is an ablation, or has no scores yet.")
    require_new(out, is_folder=True)
    source, old = study.folder.resolve(), study.settings
    folder = out or first_free(source.with_name(f"{source.name}-retimed"))
    refuse_writing_near(Path(old.data), folder, source)
    classes = len(old.val_boxes or (study.scored[0].metrics or {}).get("per_class") or [None])
    timing = replace(timing, precision=timing.precision or ("int8" if old.scored_in == "int8" else None))
    meter = meter_for(timing, choose_device(None), classes, observer, old.class_widths)
    if "int8" in {meter.target.precision} ^ {old.scored_in}:
        raise InputError(
            f"The study has scores in {old.scored_in}, which do not hold in {meter.target.precision}. "
            f"Give --precision {old.scored_in}, or run a search with --precision {meter.target.precision}."
        )
    meter.postprocessed = replace(old, target=meter.target).postprocessed
    meter.keep_in(kept := cache_folder("timings") / path_key(folder))
    observer.notice(f"Timing {len(study.trials)} trials on {meter.target}.")
    old, space = old.with_budget(budget_ms) if budget_ms else old, read_space(source / SPACE)
    space = (
        (space.limited_to(list(old.weights)) if old.weights else space)
        .fitted(old.typical.aspect if old.typical else 1)
        .starting_from(old.activations or {})
    )
    meter.require(space.precisions)
    # The baselines are chosen again, because stock sizes that were never timed may fit on this device.
    base = study.yours.architecture if study.yours else largest_stock(space)
    budget = Budget(None if old.speedup else old.budget_ms, old.speedup, base, old.max_size_mb)
    timed = replace(study, baseline_costs=time_baselines(space, meter, budget))
    budget_ms = budget.limit_ms(lambda form: meter.measure([form], timed.reference)[0].latency_ms)
    settings = replace(
        old, budget_ms=budget_ms, target=meter.target, chip=meter.chip, baseline_spread=meter.calibration_spread
    )
    for done in range(0, len(study.trials), TIMED_TOGETHER):
        observer.progress("timing", done / len(study.trials), None)
        trials = study.trials[done : done + TIMED_TOGETHER]
        forms = [t.architecture.unpruned() if t.architecture.prune else t.architecture for t in trials]
        for trial, cost in zip(trials, meter.measure(forms, timed.reference), strict=True):
            if trial.architecture.is_pruned:
                [whole] = meter.measure([trial.architecture.unpruned()], timed.reference)
                cost = replace(cost, unpruned_ms=whole.latency_ms)
            timed = timed.with_trial(trial.number, cost=cost)
    timed = retime_together(timed, [trial for trial in timed.trials if trial.finalist], meter)
    timed = replace(timed, settings=settings, trials=[replace(trial, first_ms=None) for trial in timed.trials])
    copy = save_reranked(rerank(timed, study), folder)
    export_to_optuna(copy, space)
    mark_latest(folder)
    shutil.rmtree(kept, ignore_errors=True)
    return copy
