"""Trains a study's pending trials on the workers, and records how each one ends."""

import math
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from nasyolo.data.cache import TrainingData
from nasyolo.errors import RunError
from nasyolo.observer import Observer
from nasyolo.search.ledger import Ledger, open_ledger
from nasyolo.search.plan import Plan
from nasyolo.search.workers import Failure, Workers
from nasyolo.space import Size
from nasyolo.study import Study, Trial
from nasyolo.study.metric import title
from nasyolo.training.job import Job, Outcome

IMAGE_CACHE = ".images"
MOST_FAILURES = 4


class Runner(ABC):
    def __init__(self, plan: Plan, ledger: Ledger, workers: Workers, observer: Observer) -> None:
        self.plan, self.ledger, self.workers, self.observer = plan, ledger, workers, observer
        self._data: dict[Size, TrainingData] = {}
        self._start = time.monotonic()
        # The expected seconds of training that this run has done of each trial.
        self._done: dict[int, float] = {}

    @classmethod
    def carry_out(cls, plan: Plan, observer: Observer) -> Study:
        with open_ledger(plan.study, plan.space, plan.options.space) as ledger:
            try:
                with Workers(plan.workers, plan.threads) as workers:
                    cls(plan, ledger, workers, observer).run()
            finally:
                shutil.rmtree(plan.study.folder / IMAGE_CACHE, ignore_errors=True)
            return ledger.study

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def name(self, trial: Trial) -> str: ...

    @abstractmethod
    def tally(self) -> str:
        """How far the study has come, in a few words."""

    def trials_to_come(self) -> float:
        """Those that are not in the study yet."""
        return 0

    def time_left(self) -> float:
        deadline = self.plan.options.deadline
        return math.inf if deadline is None else deadline - time.monotonic()

    def train(self, wave: Sequence[Trial]) -> None:
        self.report("decoding images")
        for unused in self._data.keys() - {trial.architecture.imgsz for trial in wave}:
            self._data.pop(unused).delete()
        jobs, ledger = {trial.number: self._job(trial) for trial in wave}, self.ledger
        failures: dict[int, str] = {}
        for number, news in self.workers.run(jobs, self.plan.options.deadline):
            trial = ledger.study.trials[number]
            self._done[number] = self.expected(trial) * (news if isinstance(news, float) else 1)
            if isinstance(news, Outcome):
                trial = ledger.finish(number, state="complete", epochs=jobs[number].epochs, **vars(news))
                self.announce(trial, f"{ledger.study.score(trial):.1f} {title(ledger.study.settings.metric)}")
            elif isinstance(news, Failure):
                failures[number] = news.reason
                self.announce(trial, f"failed: {news.reason}")
            # Until one training succeeds the fault may be the machine's, so the trials stay open for the next run.
            if ledger.study.in_state("complete"):
                while failures:
                    failed, reason = failures.popitem()
                    ledger.finish(failed, state="failed", error=reason)
            elif len(failures) == min(MOST_FAILURES, len(jobs)):
                raise RunError(f"Every training so far has failed: {failures[number]}")
            self.report("training")

    def expected(self, trial: Trial) -> float:
        return self.plan.expected_seconds(trial.architecture, trial.cost)

    def announce(self, trial: Trial, outcome: str) -> None:
        self.observer.notice(f"{self.name(trial)}, {trial.cost.latency_ms:.2f} ms, {outcome}")

    def report(self, activity: str) -> None:
        plan, pending = self.plan, self.ledger.study.in_state("pending")
        elapsed, done = time.monotonic() - self._start, sum(self._done.values())
        to_do = sum(self.expected(trial) - self._done.get(trial.number, 0) for trial in pending)
        to_do += self.trials_to_come() * plan.typical_seconds
        # The plan's pace counts for a few trainings, and the pace seen so far for the rest.
        prior = 2 * plan.typical_seconds
        left = max(0, min(self.time_left(), to_do * (elapsed + prior) / (done + prior * plan.workers)))
        self.observer.progress(f"{self.tally()}, {activity}", elapsed / (elapsed + left + 1e-9), left)

    def _job(self, trial: Trial) -> Job:
        plan, size = self.plan, trial.architecture.imgsz
        if size not in self._data:
            self._data[size] = TrainingData.decoded(plan.inputs.dataset, size, plan.study.folder / IMAGE_CACHE)
        return plan.inputs.job(trial.architecture, self._data[size], plan.epochs(trial.architecture), trial.seed)
