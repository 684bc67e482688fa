"""Presents a study to Optuna: to its samplers, and as `optuna.db` for its dashboard. nasyolo never reads that file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import DatabaseError

from nasyolo.search.sampling.choosers import options_behind
from nasyolo.space import Space
from nasyolo.study import Study, Trial
from nasyolo.utils.files import atomic_write

DATABASE = "optuna.db"
DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)  # score, latency
UNSCORED_STATES = {"pending": TrialState.RUNNING, "over_budget": TrialState.PRUNED, "failed": TrialState.FAIL}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def to_optuna(study: Study, trial: Trial, space: Space | None = None) -> FrozenTrial:
    """Convert a trial, with its parameters if a space is given. Its score is from the first rung, which all share."""
    latency, budget = trial.first_ms or trial.cost.latency_ms, study.settings.budget_ms
    values = [study.first_scores[trial.number], latency] if trial.number in study.first_scores else None
    options = options_behind(space, trial.params) if space else {}
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if values else UNSCORED_STATES[trial.state],
        values=values,
        params={name: trial.params[name] for name in options},
        distributions={name: CategoricalDistribution(labels) for name, labels in options.items()},
        constraints={"budget": latency - budget} if budget else None,
    )


def export_to_optuna(study: Study, space: Space) -> None:
    """Bring `optuna.db` up to date with the study."""
    if not (file := study.folder / DATABASE).exists():
        with atomic_write(file) as temporary, _open(temporary):  # Optuna cannot open a file that it left half made
            pass
    with _open(file) as export:
        known = export.get_trials(deepcopy=False)[: len(study.trials)]
        for running in (frozen for frozen in known if frozen.state == TrialState.RUNNING):
            if (now := to_optuna(study, study.trials[running.number])).state.is_finished():
                export.tell(running.number, now.values, now.state)
        export.add_trials(to_optuna(study, trial, space) for trial in study.trials[len(known) :])


@contextmanager
def _open(file: Path) -> Iterator[optuna.Study]:
    try:
        storage = optuna.storages.RDBStorage(URL.create("sqlite", database=str(file)).render_as_string())
        try:
            yield optuna.create_study(storage=storage, study_name="nasyolo", directions=DIRECTIONS, load_if_exists=True)
        finally:
            storage.engine.dispose()
    except (optuna.exceptions.StorageInternalError, DatabaseError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        advice = "Is the disk full? If not, delete the file: it is only an export."
        raise OSError(f"{file.with_name(DATABASE)} cannot be written ({cause}). {advice}") from None
