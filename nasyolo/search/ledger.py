"""Writes a study. One process at a time holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import OperationalError

from nasyolo.latency import Cost
from nasyolo.search.sampling.choosers import Proposal
from nasyolo.space import Space
from nasyolo.study import Study, Trial
from nasyolo.study.locate import BUSY, CREATING, check_usable, mark_latest
from nasyolo.study.records import UserModel
from nasyolo.study.study import DATABASE, FINALS, LATER, MANIFEST, RECORD, SPACE, YOURS
from nasyolo.utils.files import held, read_text, remove_drafts, staged, write_text

NAME = "nasyolo"
DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)  # mAP, latency


class Ledger:
    def __init__(self, study: Study, storage: optuna.storages.BaseStorage, space: Space) -> None:
        self.study, self._storage, self._space = study, storage, space
        self._optuna = optuna.create_study(storage=storage, study_name=NAME, directions=DIRECTIONS, load_if_exists=True)
        for frozen in self._optuna.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self._tell(study.trials[frozen.number])  # in case a run was killed between its two writes

    @property
    def history(self) -> list[FrozenTrial]:
        return self._optuna.get_trials(deepcopy=False)

    def add(self, proposal: Proposal, cost: Cost, *, to_train: bool, seed: int | None = None) -> Trial:
        settings = self.study.settings
        trial = Trial(
            number=len(self.study.trials),
            state="pending" if to_train else "over_budget",
            architecture=proposal.architecture,
            variant=proposal.variant if self.study.is_ablation else self._space.label(proposal.variant),
            # Stock that no variant offers is there as the control for a candidate's recipe, and stays stock.
            tuned=proposal.variant is not None and self._space.is_tuned(proposal.architecture.recipe),
            cost=cost,
            seed=settings.seed if seed is None else seed,
        )
        self.enter(trial, proposal.params, proposal.distributions)
        return trial

    def enter(self, trial: Trial, params: dict[str, Any], distributions: dict[str, BaseDistribution]) -> None:
        budget = self.study.settings.budget_ms
        self._optuna.add_trial(
            optuna.trial.create_trial(
                state=TrialState.PRUNED if trial.state == "over_budget" else TrialState.RUNNING,
                params=params,
                distributions=distributions,
                user_attrs={RECORD: trial.to_dict()},
                constraints={"budget": trial.cost.latency_ms - budget} if budget else None,
            )
        )
        self.study = replace(self.study, trials=[*self.study.trials, trial])
        self._tell(trial)

    def update(self, number: int, **changes: Any) -> Trial:
        trials = list(self.study.trials)
        trial = trials[number] = replace(trials[number], **changes)
        study_id = self._storage.get_study_id_from_name(NAME)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        if self._storage.get_trial(trial_id).state == TrialState.RUNNING:
            self._storage.set_trial_user_attr(trial_id, RECORD, trial.to_dict())
            self._tell(trial)
        else:
            self._optuna.set_user_attr(f"{LATER}{number}", trial.to_dict())
        self.study = replace(self.study, trials=trials)
        return trial

    def update_finals(self, **changes: Any) -> None:
        self.study = replace(self.study, finals=replace(self.study.finals, **changes))
        self._optuna.set_user_attr(FINALS, vars(self.study.finals))

    def set_yours(self, model: UserModel) -> None:
        others = [other for other in self.study.user_models if other.architecture.model != model.architecture.model]
        self._optuna.set_user_attr(f"{YOURS}.{model.architecture.model}", model.to_dict())
        self.study = replace(self.study, user_models=[*others, model])

    def _tell(self, trial: Trial) -> None:
        """The sampler learns from each trial's first score, so that all it sees are of one fidelity."""
        if trial.is_scored:
            self._optuna.tell(trial.number, [self.study.score_of(trial.screening or trial), trial.cost.latency_ms])
        elif trial.state == "failed":
            self._optuna.tell(trial.number, state=TrialState.FAIL)


@contextmanager
def open_ledger(planned: Study, space: Space, space_file: Path) -> Iterator[Ledger]:
    """Creates the study, or takes up the one that is there."""
    folder, database = planned.folder, planned.folder / DATABASE
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with held(folder, BUSY.format(folder)):
        check_usable(folder, space, planned.settings)
        remove_drafts(folder)
        if is_new := not (folder / MANIFEST).exists():
            (folder / CREATING).touch()
        if not database.exists():
            # Optuna takes many steps to make one, and cannot open one that is half made.
            with staged(database) as draft, _storage(draft) as storage:
                optuna.create_study(storage=storage, study_name=NAME, directions=DIRECTIONS)
        if is_new:
            write_text(folder / SPACE, read_text(space_file))
        planned.write_manifest()  # last, because it is what makes the folder a study
        (folder / CREATING).unlink(missing_ok=True)
        mark_latest(folder)
        with _storage(database) as storage:
            yield Ledger(Study.open(folder), storage, space)


def history_of(folder: Path) -> list[FrozenTrial]:
    with _storage(folder / DATABASE) as storage:
        return storage.get_all_trials(storage.get_study_id_from_name(NAME))


@contextmanager
def _storage(file: Path) -> Iterator[optuna.storages.RDBStorage]:
    try:
        storage = optuna.storages.RDBStorage(URL.create("sqlite", database=str(file)).render_as_string())
        try:
            yield storage
        finally:
            storage.engine.dispose()
    except (optuna.exceptions.StorageInternalError, OperationalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        raise OSError(f"{file.with_name(DATABASE)} cannot be written ({cause}). Is the disk full?") from None
