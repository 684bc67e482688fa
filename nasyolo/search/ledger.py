"""Writes a study. One process at a time holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL

from nasyolo.cost import Cost
from nasyolo.errors import InputError
from nasyolo.files import read_text, write_text
from nasyolo.search.proposer import DIRECTIONS, Proposal
from nasyolo.space import Space
from nasyolo.space.words import describe
from nasyolo.study import Study, Trial
from nasyolo.study.locate import check_usable, mark_latest
from nasyolo.study.study import DATABASE, MANIFEST, RECORD, SPACE

NAME = "nasyolo"


class Ledger:
    def __init__(self, study: Study, storage: optuna.storages.RDBStorage, optuna_study: optuna.Study) -> None:
        self.study, self._storage, self._optuna = study, storage, optuna_study
        for frozen in optuna_study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            self._tell(study.trials[frozen.number])  # in case a run was killed between its two writes
        self._write_front()

    @property
    def history(self) -> list[FrozenTrial]:
        return self._optuna.get_trials(deepcopy=False)

    def add(self, proposal: Proposal, cost: Cost, *, to_train: bool) -> Trial:
        trial = Trial(
            number=len(self.study.trials),
            state="pending" if to_train else "over_budget",
            architecture=proposal.architecture,
            variant=proposal.variant,
            cost=cost,
        )
        self._optuna.add_trial(
            optuna.trial.create_trial(
                state=TrialState.RUNNING if to_train else TrialState.PRUNED,
                params=proposal.params,
                distributions=proposal.distributions,
                user_attrs={RECORD: trial.to_dict()},
                constraints={"budget": cost.latency_ms - self.study.settings.budget_ms},
            )
        )
        self.study = replace(self.study, trials=[*self.study.trials, trial])
        return trial

    def finish(self, number: int, **outcome: Any) -> Trial:
        trials = list(self.study.trials)
        trial = trials[number] = replace(trials[number], **outcome)
        study_id = self._storage.get_study_id_from_name(NAME)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        self._storage.set_trial_user_attr(trial_id, RECORD, trial.to_dict())
        self._tell(trial)
        self.study = replace(self.study, trials=trials)
        self._write_front()
        return trial

    def _tell(self, trial: Trial) -> None:
        if trial.state == "complete":
            self._optuna.tell(trial.number, [trial.map, trial.cost.latency_ms])
        elif trial.state == "failed":
            self._optuna.tell(trial.number, state=TrialState.FAIL)

    def _write_front(self) -> None:
        study = self.study
        files = {study.folder / "front" / f"trial{trial.number}.yaml": trial for trial in study.front}
        if study.best:
            files[study.folder / "best.yaml"] = study.best
        for file, trial in files.items():
            if not file.exists() or file.name == "best.yaml":
                write_text(file, self._architecture_file(trial))
        for trial in study.in_state("complete"):
            file = study.folder / "front" / f"trial{trial.number}.yaml"
            # A file that the user has edited is theirs now.
            if file not in files and file.exists() and file.read_text("utf-8") == self._architecture_file(trial):
                file.unlink()

    def _architecture_file(self, trial: Trial) -> str:
        settings = self.study.settings
        return (
            "# DEMO: searched on generated shapes.\n" * settings.demo
            + f"# Trial {trial.number}: {describe(trial.architecture)}\n"
            + f"# {trial.map:.1f} mAP after {trial.epochs} epochs on one seed, not confirmed\n"
            + f"# {trial.cost.latency_ms:.2f} ms on {settings.target}\n"
            + trial.architecture.to_yaml()
        )


@contextmanager
def open_ledger(planned: Study, space: Space, space_file: Path) -> Iterator[Ledger]:
    """Creates the study, or takes up the one that is there."""
    folder = planned.folder
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another search is running on {folder}. Wait for it, or give --study another folder."
        ) from None
    try:
        check_usable(folder, space, planned.settings)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        storage = optuna.storages.RDBStorage(URL.create("sqlite", database=str(folder / DATABASE)).render_as_string())
        try:
            optuna_study = optuna.create_study(
                storage=storage, study_name=NAME, directions=DIRECTIONS, load_if_exists=True
            )
            if not (folder / MANIFEST).exists():
                write_text(folder / SPACE, read_text(space_file))
            planned.write_manifest()  # last, because it is what makes the folder a study
            mark_latest(folder)
            yield Ledger(Study.open(folder), storage, optuna_study)
        finally:
            storage.engine.dispose()
    finally:
        lock.release()
