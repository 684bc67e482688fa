"""The interface of an executor: something that runs training jobs, on this machine or on a cluster."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from nasyolo.executors.pool import WorkerPool
from nasyolo.latency import TimingOptions
from nasyolo.space import Architecture

# On a GPU, one worker trains while the others build, score or load batches.
MAX_WORKERS = {"cpu": 16, "cuda": 3, "mps": 1}
# A small network gains nothing from more threads.
MAX_THREADS = 8
# A training's speed grows with about this power of its threads.
THREAD_SCALING = 0.6
# A worker's memory: a fixed part, a part for each GFLOP in a batch, and the host memory of a GPU worker.
WORKER_BYTES, BYTES_PER_GFLOP, HOST_BYTES = 1.2e9, 5e7, 3e9


@dataclass(frozen=True)
class Demand:
    """What a study needs from an executor."""

    batch_gflops: float
    trainings: float  # no more workers than this could be kept busy
    workers: int | None  # --workers

    def workers_per_device(self, kind: str, free_bytes: float, cores: float, host_bytes: float) -> int:
        """Return how many fit, given the device's share of the host. On a CPU, many one-thread workers are fastest."""
        by_memory = free_bytes // (WORKER_BYTES + BYTES_PER_GFLOP * self.batch_gflops)
        by_host = min(cores, host_bytes // HOST_BYTES if kind == "cuda" else cores)
        return int(min(by_memory, max(1, by_host), MAX_WORKERS[kind]))


@dataclass(frozen=True)
class Capacity:
    """What an executor offers a study."""

    workers: int
    gpus: int = 0
    max_shares: int = 1  # one job may borrow the threads of up to this many workers
    nodes: int = 0  # of a cluster

    def shares(self, trainings: int) -> int:
        """Return how many workers' threads each of so many trainings gets. It is fixed so that seeds repeat."""
        return max(1, min(self.workers // trainings, self.max_shares))

    def speedup(self, trainings: int) -> float:
        """Return the speed of each of so many trainings, relative to its speed when all workers are busy."""
        if self.gpus:
            return self.per_gpu(self.workers) / self.per_gpu(trainings)
        return float(self.shares(trainings) ** THREAD_SCALING)

    def per_gpu(self, trainings: int) -> int:
        return math.ceil(min(trainings, self.workers) / self.gpus) if self.gpus else 1


class Executor(ABC):
    device: torch.device  # without an index, so that any worker can take any job
    trained_on: str  # the hardware and the precision

    @abstractmethod
    def capacity(self, demand: Demand) -> Capacity:
        """Return what it offers now. A cluster's capacity changes as nodes join and leave."""

    @abstractmethod
    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        """Return the device to measure latency on, if the options name none."""

    @abstractmethod
    def probe(self, demand: Demand, architecture: Architecture, classes: int, batch: int) -> float:
        """Return the seconds of one training step in a worker that has its device to itself."""

    @abstractmethod
    def start(self, demand: Demand) -> AbstractContextManager[WorkerPool]:
        """Start the workers. They run `training.job.run_job`, and stop when the context ends."""
