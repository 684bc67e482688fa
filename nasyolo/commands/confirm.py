"""`nasyolo confirm`: resumes a search with its stored settings, and samples no new candidate."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nasyolo.commands.search import search
from nasyolo.search import SearchOptions
from nasyolo.study import Study
from nasyolo.study.rebudget import rerank, save_reranked
from nasyolo.study.storage import MANIFEST, SPACE, load_study
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import numbered
from nasyolo.utils.observer import Observer


def confirm(
    study: Study,
    budget_ms: float,
    seeds: int,
    epochs: int | None,
    training: TrainingOptions,
    workers: int | None,
    ray: str | None,
    observer: Observer,
) -> Study:
    if budget_ms != study.settings.budget_ms:
        study = _copy_for_budget(study, budget_ms)
    settings = study.settings
    training = TrainingOptions(
        data=training.data or (None if settings.demo else Path(settings.data)),
        weights=training.weights or list(settings.weights.values()) or ["none"],
        epochs=settings.epochs,
        batch=settings.batch,
        seed=settings.seed,
        device=training.device or ("cpu" if settings.trained_on.startswith("CPU") else None),
    )
    options = SearchOptions(
        space=study.folder / SPACE,
        study=study.folder,
        budget_ms=budget_ms,
        speedup=settings.speedup,
        max_drop=settings.max_drop,
        max_size_mb=settings.max_size_mb,
        metric=settings.metric,
        trials=study.candidates,
        proxy_epochs=settings.proxy_epochs,
        proxy_images=settings.proxy_images,
        confirm=seeds,
        confirm_epochs=epochs,
        timing=settings,
        training=training,
        workers=workers,
        ray=ray,
    )
    return search(options, observer)


def _copy_for_budget(study: Study, budget_ms: float) -> Study:
    """Return the study's copy for a tighter budget. An earlier copy is used again if it has all the trials."""
    source, settings = study.folder.resolve(), study.settings.with_budget(budget_ms)
    for folder in numbered(source.with_name(f"{source.name}-{budget_ms:g}ms")):
        if not folder.exists():
            break
        with suppress(InputError):
            if not (copy := load_study(folder)).settings.differences(settings) and _has_all_trials(copy, study):
                return copy
    copy = save_reranked(rerank(replace(study, settings=settings), study), folder)
    os.utime(folder / MANIFEST, (0, 0))  # it becomes the latest study only once work on it begins
    return copy


def _has_all_trials(copy: Study, study: Study) -> bool:
    return len(copy.trials) >= len(study.trials) and all(
        copied.architecture == trial.architecture and trial.screening in (None, copied.screening)
        for copied, trial in zip(copy.trials, study.trials, strict=False)
    )
