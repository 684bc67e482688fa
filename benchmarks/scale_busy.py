"""A real search, with its sampler, timings, study and pool, whose workers are elsewhere and only pass the time."""

import math
import random
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from nasyolo import api
from nasyolo.executors import Progress, Signal, Worker
from nasyolo.executors.base import Capacity, Demand
from nasyolo.executors.local import LocalExecutor
from nasyolo.executors.pool import WorkerPool
from nasyolo.space import Architecture
from nasyolo.training.job import REPORT_SECONDS, Job, JobResult
from nasyolo.utils.files import write_text
from nasyolo.utils.hardware import DeviceId

SPACE, BUDGET_MS = Path(__file__).parents[1] / "spaces/edge.yaml", 3


@dataclass
class Log:
    seconds: float  # of each training
    spells: list[tuple[str, float, float]] = field(default_factory=list)  # the finished ones: kind, start and end

    def busy(self, workers: int, start: float, end: float) -> float:
        return sum(max(0, min(end, e) - max(start, s)) for _, s, e in self.spells) / (workers * (end - start))


def made_up_score(architecture: Architecture) -> float:
    size = math.log2(architecture.imgsz.pixels) + 1.5 * math.log2(architecture.shape.width)
    return 3 * size + 0.2 * len(architecture.attention) + random.Random(str(architecture)).gauss(0, 0.5)


def kind_of(job: Job) -> str:
    if job.segment is None:
        return "confirming"
    return (
        "finishing"
        if job.segment.last == job.segment.whole
        else "screening"
        if job.segment.last > job.segment.fork
        else "parent"
    )


class StandIn(Worker):
    device_id = DeviceId("elsewhere", None)

    def __init__(self, log: Log) -> None:
        self.log, self.job, self.start, self.is_killed = log, None, 0.0, False

    def submit(self, job: Job, shares: int) -> None:
        self.job, self.start = job, time.monotonic()

    def receive(self, seconds: float) -> object:
        if self.is_killed:
            raise EOFError
        if (job := self.job) is None:
            return Signal.READY
        if (left := self.start + self.log.seconds - time.monotonic()) > 0:
            time.sleep(min(left, REPORT_SECONDS))
            return Progress(int(job.steps * (1 - left / self.log.seconds)), 0)
        if job.segment and job.segment.save:
            write_text(job.segment.save, "")
        self.log.spells.append((kind_of(job), self.start, self.start + self.log.seconds))
        self.job = None
        return JobResult(dict.fromkeys(["map", "map50"], made_up_score(job.architecture)), self.log.seconds)

    def send_signal(self, signal: Signal) -> None:
        raise AssertionError("only workers on the timed device are paused")

    def kill(self) -> None:
        self.is_killed = True

    def cause_of_death(self) -> None:
        return None

    def replacement(self) -> StandIn:
        return StandIn(self.log)


def show_busy(workers: int, seconds: float, trials: int) -> None:
    log, started = Log(seconds), []

    def start_workers(executor: LocalExecutor, demand: Demand) -> WorkerPool:
        started.append(time.monotonic())
        return WorkerPool(StandIn(log) for _ in range(workers))

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.multiple(LocalExecutor, start=start_workers, capacity=lambda *_: Capacity(workers)),
    ):
        study = api.search(SPACE, BUDGET_MS, trials=trials, workers=workers, study=scratch)
    start, end = started[0], time.monotonic()
    # From the end of the first screening, before which there is only the parents' training, to the start of the last.
    screenings = [spell for spell in log.spells if spell[0] == "screening"]
    full = min(e for *_, e in screenings), max(s for _, s, _ in screenings)
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(kind for kind, *_ in log.spells).items())
    print(f"{workers} workers, trainings of {seconds:g} s: {counts}; {len(study.in_state('over_budget'))} over budget")
    print(f"busy while there were candidates to screen: {log.busy(workers, *full):.1%} of {full[1] - full[0]:.0f} s")
    print(f"busy over the whole search: {log.busy(workers, start, end):.1%} of {end - start:.0f} s", flush=True)
