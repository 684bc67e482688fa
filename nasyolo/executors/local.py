"""Where a study trains, and with how many workers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch

from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.latency import TimingOptions
from nasyolo.search import StudyOptions
from nasyolo.space import Architecture
from nasyolo.training.job import run_job
from nasyolo.training.probe import seconds_per_step
from nasyolo.utils.hardware import CPU, choose_devices, free_memory, on_threads, trains_as
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

# On a GPU, one trains while the others build, score or draw batches.
MOST_WORKERS = {"cpu": 16, "cuda": 3, "mps": 1}
# A small network gains nothing from more.
MOST_THREADS = 8
# A training's speed grows with about this power of its threads.
THREAD_SCALING = 0.6
# A worker's memory: a fixed part, a part for each GFLOP in a batch, and what one on a GPU takes of the host's.
WORKER_BYTES, BYTES_PER_GFLOP, HOST_BYTES = 1.2e9, 5e7, 3e9


@dataclass(frozen=True)
class Demand:
    batch_gflops: float
    trainings: float  # no more workers than this could be kept busy
    workers: int | None  # as the user asked

    def room(self, kind: str, free_bytes: float, cores: float, host_bytes: float) -> int:
        """For workers on one device, given its part of the host. On a CPU, many with one thread beat few with many."""
        memory = free_bytes // (WORKER_BYTES + BYTES_PER_GFLOP * self.batch_gflops)
        host = min(cores, host_bytes // HOST_BYTES if kind == "cuda" else cores)
        return int(min(memory, max(1, host), MOST_WORKERS[kind]))


class Machines(ABC):
    """A plan sets `demand` once it knows the networks, and before it asks about workers."""

    device: torch.device  # as jobs name it, with no number
    trained_on: str
    demand: Demand

    @property
    @abstractmethod
    def count(self) -> int:
        """Of the workers."""

    @property
    @abstractmethod
    def gpus(self) -> int: ...

    @abstractmethod
    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        """Unless those options name another."""

    @abstractmethod
    def probe(self, architecture: Architecture, classes: int, batch: int) -> float:
        """The seconds of a step in a worker that has its device to itself."""

    @abstractmethod
    def at_work(self) -> AbstractContextManager[WorkerPool]: ...

    def shares_among(self, trainings: int) -> int:
        """How many workers' threads each of so few gets. It is settled beforehand, or no seed would repeat."""
        return 1

    def speed_among(self, trainings: int) -> float:
        """Of each, against its speed when all workers are busy."""
        if self.gpus:
            return self.sharing(self.count) / self.sharing(trainings)
        return float(self.shares_among(trainings) ** THREAD_SCALING)

    def sharing(self, trainings: int) -> int:
        """How many of them take turns on a GPU."""
        return math.ceil(min(trainings, self.count) / self.gpus) if self.gpus else 1

    def __str__(self) -> str:
        gpus = f" on {self.gpus} GPUs" * (self.gpus > 1)
        return f"{self.trained_on}, {self.count} worker{'s' * (self.count > 1)}{gpus}"


class ThisMachine(Machines):
    def __init__(self, devices: Sequence[torch.device]) -> None:
        self.devices = list(dict.fromkeys(devices))
        self.device, self.trained_on = torch.device(devices[0].type), trains_as(devices[0])

    @property
    def count(self) -> int:
        return len(self._slots)

    @property
    def gpus(self) -> int:
        return 0 if self.device == CPU else len(set(self._slots))

    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        return self.devices[0]

    def probe(self, architecture: Architecture, classes: int, batch: int) -> float:
        return seconds_per_step(architecture, classes, batch, self._slots[0], self._threads)

    def at_work(self) -> WorkerPool:
        # Of equally busy devices the first is the last to get a job, since timings stop the work on it.
        return WorkerPool(ProcessWorker(run_job, self._threads, device) for device in reversed(self._slots))

    def shares_among(self, trainings: int) -> int:
        return 1 if self.gpus else max(1, min(self.count // trainings, MOST_THREADS // self._threads))

    @property
    def _threads(self) -> int:
        return max(1, usable_cores() // self.count)

    @cached_property
    def _slots(self) -> list[torch.device]:
        """Each worker's device. They take turns, so that few workers still spread over many."""
        demand, devices = self.demand, self.devices
        if demand.workers:
            return [devices[turn % len(devices)] for turn in range(demand.workers)]
        host = usable_cores() / len(devices), free_memory(CPU) / len(devices)
        room = {each: demand.room(each.type, free_memory(each), *host) for each in devices}
        slots = [each for turn in range(max(room.values())) for each in devices if turn < room[each]]
        return slots[: int(min(demand.trainings, len(slots)))] or devices[:1]


@contextmanager
def machines_for(options: StudyOptions, observer: Observer) -> Iterator[Machines]:
    # This process only builds and traces networks, and on a busy machine more threads make that crawl.
    with on_threads(1):
        if options.ray is None:
            yield ThisMachine(choose_devices(options.training.device, observer))
            return
        from nasyolo.executors.ray.executor import cluster_at

        with cluster_at(options.ray, options.training.device, observer) as cluster:
            yield cluster
