"""Runs a study's trainings on the workers, records how each one ends, and keeps track of the time."""

import math
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nasyolo.data.cache import TrainingData
from nasyolo.executors import Failure, Progress
from nasyolo.executors.pool import POLL_SECONDS, Order, WorkerPool
from nasyolo.families.shape import STOCK
from nasyolo.inference.metrics import every_score, title
from nasyolo.latency import Cost
from nasyolo.search.failures import Failures
from nasyolo.search.ledger import Ledger, open_ledger
from nasyolo.search.plan import Plan
from nasyolo.search.task import Task
from nasyolo.space import Size
from nasyolo.study import Study
from nasyolo.study.exports import write_architectures
from nasyolo.training.job import Job, JobResult
from nasyolo.utils.files import HIDDEN
from nasyolo.utils.observer import Observer

IMAGE_CACHE = f"{HIDDEN}images"
KEPT_IMAGE_BYTES = 8e9
# A training has hung once it is silent for this long, plus this many times what a step and scoring should take.
PATIENCE_SECONDS, PATIENCE_FACTOR = 180, 20


@dataclass
class Training:
    task: Task
    order: Order
    expected_seconds: float
    done: float = 0  # the share of its steps


class Runner(ABC):
    def __init__(self, plan: Plan, ledger: Ledger, workers: WorkerPool, observer: Observer) -> None:
        self.plan, self.ledger, self.workers, self.observer = plan, ledger, workers, observer
        self.open: dict[Hashable, Training] = {}  # running, or waiting for a worker
        self._failures = Failures(machine_works=bool(ledger.study.scored))
        self._data: dict[Size, TrainingData] = {}
        self._start = time.monotonic()
        # The seconds that the finished trainings took, and that the plan gave them.
        self._took = self._expected = 0.0
        plan.meter.clear = partial(workers.paused_at, deadline=plan.options.deadline)

    @classmethod
    def carry_out(cls, plan: Plan, observer: Observer) -> Study:
        with open_ledger(plan.study, plan.written_space, plan.options.space) as ledger:
            shutil.rmtree(plan.study.folder / IMAGE_CACHE, ignore_errors=True)  # a killed run's, never checked
            ledger.update_finals(unfinished=True)
            try:
                with plan.machines.at_work() as workers:
                    cls(plan, ledger, workers, observer).run()
                ledger.update_finals(unfinished=False)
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
        """After the tasks that are open."""
        return 0

    def time_left(self) -> float:
        deadline = self.plan.options.deadline
        return math.inf if deadline is None else deadline - time.monotonic()

    @property
    def slowdown(self) -> float:
        """Of the trainings so far against the plan, whose own pace counts for a few seconds."""
        return (self._took + 5) / (self._expected + 5)

    @property
    def idle_workers(self) -> int:
        return self.workers.count - sum(each.order.shares for each in self.open.values())

    def train(self, tasks: Sequence[Task], activity: str, *, sparing: Callable[[], float] = lambda: 0) -> None:
        """To their ends, or for as long as there is time."""
        if not self.must_stop(sparing):
            self.start(tasks)
        while self.open and not self.must_stop(sparing):
            self.attend(activity)
        self.abandon()

    def must_stop(self, sparing: Callable[[], float]) -> bool:
        """Once a candidate has a score, that is with `sparing()` seconds of --time left."""
        if math.isinf(left := self.time_left()):
            return False
        scored = self.ledger.study.scored
        return left <= (sparing() if any(not trial.architecture.is_stock for trial in scored) else 0)

    def is_taken_up(self, key: Hashable) -> bool:
        return key in self.open or key in self._failures.withheld

    def start(self, tasks: Sequence[Task]) -> None:
        plan, tasks = self.plan, [task for task in tasks if not self.is_taken_up(task.key)]
        together = [*tasks, *(each.task for each in self.open.values())]
        for task in tasks:
            job = self._job(task, {each.architecture.imgsz for each in together})
            patience = PATIENCE_SECONDS + PATIENCE_FACTOR * plan.longest_silence(task.cost, task.architecture)
            order = Order(task.key, job, plan.machines.shares_among(len(together)), patience)
            seconds = plan.expected_seconds(task.cost, task.epochs_to_run) / plan.machines.speed_among(len(together))
            self.open[task.key] = Training(task, order, seconds)
            self.workers.submit(order)

    def attend(self, activity: str, seconds: float = POLL_SECONDS) -> None:
        """Records what the workers have to tell, and waits up to that long for a training to end."""
        until, before = time.monotonic() + seconds, len(self.open)
        while True:
            for key, news in self.workers.news(seconds):
                if isinstance(news, Progress):
                    self.open[key].done = news.step / max(1, self.open[key].order.job.steps)
                else:
                    self._end(self.open.pop(key), news)
            if len(self.open) < before or (seconds := until - time.monotonic()) <= 0:
                return self.report(activity)

    def abandon(self) -> None:
        """Ends a phase. What is still open runs again on resuming."""
        self.workers.abandon()
        self.open.clear()
        write_architectures(self.ledger.study)

    def announce(self, name: str, cost: Cost, outcome: str) -> None:
        self.observer.notice(f"{name}, {cost.latency_ms:.2f} ms, {outcome}")

    def report(self, activity: str) -> None:
        elapsed = time.monotonic() - self._start
        running = self.plan.wall_seconds([each.expected_seconds * (1 - each.done) for each in self.open.values()])
        left = max(0, min(self.time_left(), self.slowdown * running + self.seconds_to_come()))
        self.observer.progress(f"{self.tally()}, {activity}", elapsed / (elapsed + left + 1e-9), left)

    def _end(self, training: Training, news: JobResult | Failure) -> None:
        task = training.task
        self.plan.inputs.weights_files.require_unchanged()
        self._failures.record(task, run := task.ending(news))
        if isinstance(news, Failure):
            self.announce(task.name, task.cost, f"failed: {run.error}")
            advancing = any(each.done for each in self.open.values())
            self._failures.require_hope(any_open=bool(self.open), any_advancing=advancing)
            return
        if task.epochs_to_run:
            self._took, self._expected = self._took + news.seconds, self._expected + training.expected_seconds
        metric = self.plan.options.metric
        words = f"{every_score(news.metrics)[metric]:.1f} {title(metric)}"
        words += f" after {run.epochs:g} epochs" * bool(run.epochs)
        if task.architecture.shape != STOCK and news.loaded_share:
            source = "its parent" if task.segment and task.segment.inherit else "--weights"
            words += f", with {news.loaded_share:.0%} of its parameters from {source}"
        self.announce(task.name, task.cost, words + f", on {news.node}" * bool(news.node))

    def _job(self, task: Task, sizes_in_use: Collection[Size]) -> Job:
        inputs, size, folder = self.plan.inputs, task.architecture.imgsz, self.plan.study.folder / IMAGE_CACHE
        precision = self.plan.study.settings.scored_in
        if (task.epochs_to_run or precision == "int8") and size not in self._data:
            self.report("decoding images")
            self._make_room(sizes_in_use)
            self._data[size] = TrainingData.decoded(inputs.sampled, size, folder)
            inputs.dataset.images.require_unchanged()
        data = self._data.get(size) or TrainingData.to_score(inputs.dataset, size, folder)
        return replace(
            inputs.job(task.architecture, data, task.epochs, task.seed), segment=task.segment, precision=precision
        )

    def _make_room(self, in_use: Collection[Size]) -> None:
        """Later trials come back to the same sizes, so their images stay while that takes little disk."""
        for unused in [size for size in self._data if size not in in_use]:
            if sum(each.train.file.stat().st_size for each in self._data.values()) > KEPT_IMAGE_BYTES:
                self._data.pop(unused).delete()
