"""Runs a study's trainings on the workers, records how each one ends, and keeps track of the time."""

import math
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from nasyolo.cost import Cost
from nasyolo.data.cache import TrainingData
from nasyolo.errors import RunError
from nasyolo.models.shape import STOCK
from nasyolo.observer import Observer
from nasyolo.search.ledger import Ledger, open_ledger
from nasyolo.search.plan import Plan
from nasyolo.search.worker import Failure
from nasyolo.search.workers import Workers
from nasyolo.space import Architecture, Size
from nasyolo.study import Study
from nasyolo.study.exports import write_architectures
from nasyolo.study.metric import every_score, title
from nasyolo.study.records import Run
from nasyolo.training.job import Job, Outcome
from nasyolo.training.schedule import Leg

IMAGE_CACHE = ".images"
KEPT_IMAGE_BYTES = 8e9
# In a row and for one reason: before any training has succeeded, and after.
MOST_FAILURES, MOST_ALIKE = 4, 8
# A training has hung once it is silent for this long, plus this many times what a step and scoring should take.
PATIENCE_SECONDS, PATIENCE_FACTOR = 180, 20


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    architecture: Architecture
    cost: Cost
    epochs: int
    seed: int
    leg: Leg | None = None
    record: Callable[[Run], object]

    @property
    def epochs_to_run(self) -> float:
        return self.epochs * (self.leg.last - self.leg.first) / self.leg.whole if self.leg else self.epochs

    def ending(self, news: Outcome | Failure) -> Run:
        short = self.leg and self.leg.last < self.leg.whole
        epochs = round(self.epochs * self.leg.last / self.leg.whole, 1) if self.leg and short else self.epochs
        if isinstance(news, Failure):
            return Run(seed=self.seed, epochs=epochs, error=news.reason)
        return Run(seed=self.seed, epochs=epochs, seconds=news.seconds, metrics=news.metrics)


class Runner(ABC):
    def __init__(self, plan: Plan, ledger: Ledger, workers: Workers, observer: Observer) -> None:
        self.plan, self.ledger, self.workers, self.observer = plan, ledger, workers, observer
        self._data: dict[Size, TrainingData] = {}
        self._start = time.monotonic()
        # The seconds that the finished trainings took, and that the plan gave them.
        self._took = self._expected = 0.0
        self._failing: list[str] = []  # the reasons since the last success, without their numbers

    @classmethod
    def carry_out(cls, plan: Plan, observer: Observer) -> Study:
        with open_ledger(plan.study, plan.written_space, plan.options.space) as ledger:
            shutil.rmtree(plan.study.folder / IMAGE_CACHE, ignore_errors=True)  # a killed run's, never checked
            try:
                with Workers(plan.workers, plan.threads) as workers:
                    cls(plan, ledger, workers, observer).run()
            finally:
                shutil.rmtree(plan.study.folder / IMAGE_CACHE, ignore_errors=True)  # first, in case the disk is full
                write_architectures(ledger.study)
            return ledger.study

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def tally(self) -> str:
        """How far the study has come, in a few words."""

    def seconds_to_come(self) -> float:
        """After the tasks that are running."""
        return 0

    def time_left(self) -> float:
        deadline = self.plan.options.deadline
        return math.inf if deadline is None else deadline - time.monotonic()

    @property
    def slowdown(self) -> float:
        """Of the trainings so far against the plan, whose own pace counts for a few seconds."""
        return (self._took + 5) / (self._expected + 5)

    def train(self, tasks: Sequence[Task], activity: str, *, sparing: Callable[[], float] = lambda: 0) -> None:
        """Once a candidate has a score, it stops with `sparing()` seconds of --time left."""
        if not tasks or self._must_stop(sparing):
            return
        self.report("decoding images")
        self._make_room({task.architecture.imgsz for task in tasks})
        jobs = {key: self._job(task) for key, task in enumerate(tasks)}
        pace = self.plan.speed_with(self.workers.spread(len(tasks)))
        expected = [self.plan.expected_seconds(task.cost, task.epochs_to_run) / pace for task in tasks]
        to_do, failures = dict(enumerate(expected)), dict[int, Run]()
        quiet = max(self.plan.longest_silence(task.cost, task.architecture) for task in tasks)
        patience = PATIENCE_SECONDS + PATIENCE_FACTOR * quiet
        with closing(self.workers.run(jobs, self.plan.options.deadline, patience)) as stream:
            for key, news in stream:
                if isinstance(news, float):
                    to_do[key] = expected[key] * (1 - news)
                else:
                    del to_do[key]
                    self._end(tasks, key, news, failures, any(left < expected[k] for k, left in to_do.items()))
                if isinstance(news, Outcome) and tasks[key].epochs_to_run:
                    self._took, self._expected = self._took + news.seconds, self._expected + expected[key]
                if self._must_stop(sparing):
                    break
                self.report(activity, self.slowdown * self.plan.wall_seconds(list(to_do.values())))
        write_architectures(self.ledger.study)

    def announce(self, name: str, cost: Cost, outcome: str) -> None:
        self.observer.notice(f"{name}, {cost.latency_ms:.2f} ms, {outcome}")

    def report(self, activity: str, running_seconds: float = 0) -> None:
        elapsed = time.monotonic() - self._start
        left = max(0, min(self.time_left(), running_seconds + self.seconds_to_come()))
        self.observer.progress(f"{self.tally()}, {activity}", elapsed / (elapsed + left + 1e-9), left)

    def _make_room(self, wanted: Collection[Size]) -> None:
        """Later waves come back to the same sizes, so their images stay while that takes little disk."""
        for unused in [size for size in self._data if size not in wanted]:
            if sum(each.train.file.stat().st_size for each in self._data.values()) > KEPT_IMAGE_BYTES:
                self._data.pop(unused).delete()

    def _must_stop(self, sparing: Callable[[], float]) -> bool:
        if math.isinf(left := self.time_left()):
            return False
        scored = self.ledger.study.scored
        return left <= (sparing() if any(not trial.architecture.is_stock for trial in scored) else 0)

    def _end(
        self, tasks: Sequence[Task], key: int, news: Outcome | Failure, failures: dict[int, Run], hope: bool
    ) -> None:
        """There is `hope` while another training makes progress: failures come sooner than successes."""
        task, metric, run = tasks[key], self.plan.options.metric, tasks[key].ending(news)
        self.plan.inputs.weights_files.require_unchanged()
        if run.metrics is None:
            failures[key] = run
            self.announce(task.name, task.cost, f"failed: {run.error}")
        else:
            task.record(run)
            after = f" after {run.epochs:g} epochs" if run.epochs else ""
            if task.architecture.shape != STOCK and isinstance(news, Outcome) and news.loaded_share:
                source = "its parent" if task.leg and task.leg.inherit else "--weights"
                after += f", with {news.loaded_share:.0%} of its parameters from {source}"
            self.announce(task.name, task.cost, f"{every_score(run.metrics)[metric]:.1f} {title(metric)}{after}")
        # Until one training succeeds the fault may be the machine's, so the trials stay open for the next run.
        if run.metrics or not task.epochs_to_run or self._took or self.ledger.study.scored:
            while failures:
                failed, failure = failures.popitem()
                tasks[failed].record(failure)
        self._failing = [*self._failing, re.sub(r"\d+", "", run.error)] if run.error else []
        if failures and (len(failures) == len(tasks) or (self._fail_alike(MOST_FAILURES) and not hope)):
            raise RunError(f"Every training so far has failed: {run.error}")
        if self._fail_alike(MOST_ALIKE) and not hope:
            raise RunError(f"The last {MOST_ALIKE} trainings all failed alike: {run.error}")

    def _fail_alike(self, count: int) -> bool:
        return len(self._failing) >= count and len(set(self._failing[-count:])) == 1

    def _job(self, task: Task) -> Job:
        inputs, size, folder = self.plan.inputs, task.architecture.imgsz, self.plan.study.folder / IMAGE_CACHE
        if task.epochs_to_run and size not in self._data:
            self._data[size] = TrainingData.decoded(inputs.sampled, size, folder)
            inputs.dataset.images.require_unchanged()
        data = self._data.get(size) or TrainingData.to_score(inputs.dataset, size, folder)
        return replace(inputs.job(task.architecture, data, task.epochs, task.seed), leg=task.leg)
