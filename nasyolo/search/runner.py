"""Runs tasks on a pool of workers, and saves their results. It owns the clock."""

import math
import shutil
import time
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from nasyolo.data.cache import TrainingData
from nasyolo.executors import Failure, Progress
from nasyolo.executors.base import Demand, Executor
from nasyolo.executors.pool import POLL_SECONDS, Submission, WorkerPool
from nasyolo.families.shape import STOCK
from nasyolo.search.channel_tables import OVERSHOOT
from nasyolo.search.failures import Failures
from nasyolo.search.optuna_trials import export_to_optuna
from nasyolo.search.task import State, Task
from nasyolo.search.time_model import TimeModel
from nasyolo.space import Architecture, Size, Space
from nasyolo.study import Study
from nasyolo.study.exports import write_architectures
from nasyolo.study.locate import mark_latest
from nasyolo.study.records import Run
from nasyolo.study.storage import CHECKPOINTS, Storage, open_storage
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult
from nasyolo.training.pruning.cost import Prices
from nasyolo.training.pruning.trainer import Goal
from nasyolo.utils.files import HIDDEN
from nasyolo.utils.observer import Observer

IMAGE_CACHE = f"{HIDDEN}images"
KEPT_IMAGE_BYTES = 8e9
# A training has hung once it is silent for this long, plus this many times what a step and scoring should take.
TIMEOUT_SECONDS, TIMEOUT_FACTOR = 180, 20
# While a study runs, best.yaml, the front and optuna.db catch up this long after it has changed.
EXPORT_SECONDS = 10


@dataclass
class Training:
    task: Task
    submission: Submission
    expected_seconds: float
    done: float = 0  # the share of its steps


class Runner:
    def __init__(
        self, inputs: Inputs, space: Space, time_model: TimeModel, deadline: float, observer: Observer
    ) -> None:
        self.inputs, self.space, self.time_model, self.observer = inputs, space, time_model, observer
        self.deadline = deadline
        self.seconds_after = 0.0  # the estimated work that follows the running tasks
        self._trainings: dict[Hashable, Training] = {}  # running, or waiting for a worker
        self._ended: set[Hashable] = set()
        self._images: dict[Size, TrainingData] = {}
        self._started = time.monotonic()
        self._export_at = math.inf  # until the study changes
        # The seconds that the finished trainings took and were expected to take. The head start steadies their ratio.
        self._took = self._expected = 5.0

    @contextmanager
    def running(self, planned: Study, space_file: Path, executor: Executor, demand: Demand) -> Iterator[None]:
        """Open the study for writing and start the workers. The other methods work only within this context."""
        with open_storage(planned, space_file) as storage:
            self._storage: Storage = storage
            self._failures = Failures(machine_works=bool(storage.study.scored))
            self._capacity = lambda: executor.capacity(demand)
            mark_latest(planned.folder)
            shutil.rmtree(planned.folder / IMAGE_CACHE, ignore_errors=True)  # a killed run's images were never checked
            self.save(replace(self.study, unfinished=True))
            try:
                with executor.start(demand) as pool:
                    self.pool: WorkerPool = pool
                    yield
                self.save(replace(self.study, unfinished=False))
            finally:
                shutil.rmtree(planned.folder / IMAGE_CACHE, ignore_errors=True)  # first, in case the disk is full
                self._export()

    @property
    def study(self) -> Study:
        return self._storage.study

    def save(self, study: Study) -> None:
        self._storage.save(study)
        self._export_at = min(self._export_at, time.monotonic() + EXPORT_SECONDS)

    def state(self) -> State:
        return State(
            study=self.study,
            time_left=self.deadline - time.monotonic(),
            workers=self.pool.count,
            idle_workers=self.pool.count - sum(training.submission.shares for training in self._trainings.values()),
            running={*self._trainings, *self._failures.withheld},
            ended=frozenset(self._ended),
            checkpoints=set((self.study.folder / CHECKPOINTS).glob("*")),
            slowdown=self._took / self._expected,
        )

    def start(self, tasks: Sequence[Task], prices: Mapping[Architecture, Prices] = {}) -> None:
        """A pruning run needs the `prices` for its architecture."""
        self.time_model = model = replace(self.time_model, capacity=self._capacity())
        together = [*tasks, *(training.task for training in self._trainings.values())]
        for task in tasks:
            job = self._job(task, {other.architecture.imgsz for other in together})
            if task.prunes_to:
                job = replace(job, goal=Goal(OVERSHOOT * task.prunes_to, prices[task.architecture]))
            one_step = model.training_seconds(task.cost, job.architecture.recipe.batch / self.inputs.images)
            timeout = TIMEOUT_SECONDS + TIMEOUT_FACTOR * one_step
            submission = Submission(task.key, job, model.capacity.shares(len(together)), timeout)
            seconds = model.training_seconds(task.cost, task.epochs_to_run) / model.capacity.speedup(len(together))
            self._trainings[task.key] = Training(task, submission, seconds)
            self.pool.submit(submission)

    def collect(self, *, wait: bool = True) -> None:
        """Save the results that have arrived. With `wait`, give a training a moment to end."""
        seconds = POLL_SECONDS if wait else 0
        until, before = time.monotonic() + seconds, len(self._trainings)
        while True:
            for key, message in self.pool.poll(seconds):
                if isinstance(message, Progress):
                    self._trainings[key].done = message.step / max(1, self._trainings[key].submission.job.steps)
                else:
                    self._finish(self._trainings.pop(key), message)
            if len(self._trainings) < before or (seconds := until - time.monotonic()) <= 0:
                break
        if time.monotonic() > self._export_at:
            self._export()

    def cancel_all(self) -> None:
        """Cancel the running tasks. They run again when the study resumes."""
        self.pool.cancel_all()
        self._trainings.clear()

    def show_progress(self, activity: str) -> None:
        remaining = [training.expected_seconds * (1 - training.done) for training in self._trainings.values()]
        running, now = self.time_model.wall_seconds(remaining) * self._took / self._expected, time.monotonic()
        elapsed, left = now - self._started, max(0, min(self.deadline - now, running + self.seconds_after))
        self.observer.progress(activity, elapsed / (elapsed + left + 1e-9), left)

    def _export(self) -> None:
        write_architectures(self.study)
        export_to_optuna(self.study, self.space)
        self._export_at = math.inf

    def _finish(self, training: Training, result: JobResult | Failure) -> None:
        task = training.task
        self.inputs.weights_files.require_unchanged()
        run = Run(seed=task.seed, epochs=task.epochs_at_end)
        if isinstance(result, Failure):
            run, outcome = replace(run, error=result.reason), f"failed: {result.reason}"
            if task.segment and task.segment.save:
                task.segment.save.unlink(missing_ok=True)  # it may have failed after saving
        else:
            run = replace(run, seconds=result.seconds, metrics=result.metrics)
            outcome = self._describe(task, run, result)
            if task.epochs_to_run:
                self._took, self._expected = self._took + result.seconds, self._expected + training.expected_seconds
        for ended, ended_run in self._failures.add(task, run):
            self.save(ended.record(self.study, ended_run))
            self._ended.add(ended.key)
        down_to = f" down to about {task.prunes_to * task.cost.latency_ms:.2f}" if task.prunes_to else ""
        self.observer.notice(f"{task.name}, {task.cost.latency_ms:.2f}{down_to} ms, {outcome}")
        advancing = any(other.done for other in self._trainings.values())
        self._failures.raise_if_hopeless(any_running=bool(self._trainings), any_advancing=advancing)

    def _describe(self, task: Task, run: Run, result: JobResult) -> str:
        text = f"{self.study.score_of(run):.1f} {self.study.metric_title}"
        text += f" after {run.epochs:g} epochs" * bool(run.epochs)
        if task.architecture.unpruned().shape != STOCK and result.loaded_share:
            source = "its parent" if task.segment and task.segment.inherit else "--weights"
            text += f", with {result.loaded_share:.0%} of its parameters from {source}"
        return text + f", on {result.node}" * bool(result.node)

    def _job(self, task: Task, sizes_in_use: Collection[Size]) -> Job:
        inputs, size, folder = self.inputs, task.architecture.imgsz, self.study.folder / IMAGE_CACHE
        precision = task.architecture.precision or self.study.settings.scored_in
        if (task.epochs_to_run or precision == "int8") and size not in self._images:
            # Later trials come back to the same sizes, so their images stay while that takes little disk.
            for unused in [cached for cached in self._images if cached not in sizes_in_use]:
                if sum(data.train.file.stat().st_size for data in self._images.values()) > KEPT_IMAGE_BYTES:
                    self._images.pop(unused).delete()
            self.show_progress("decoding images")
            self._images[size] = TrainingData.decoded(inputs.sampled, size, folder)
            inputs.dataset.images.require_unchanged()
        data = self._images.get(size) or TrainingData.to_score(inputs.dataset, size, folder)
        job = inputs.job(task.architecture, data, task.epochs, task.seed)
        distils = self.study.settings.distils or None
        return replace(job, segment=task.segment, precision=precision, rect=task.rect, distils=distils)
