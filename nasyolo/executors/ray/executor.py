"""Seats a study's workers on a cluster's nodes."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import ray
import torch

from nasyolo.executors.local import MOST_THREADS, Machines
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.ray.connection import connected
from nasyolo.executors.ray.nodes import ANSWER_SECONDS, GLIMPSE, Node, Nodes, run_on
from nasyolo.executors.ray.payload import Store
from nasyolo.executors.ray.worker import Slot
from nasyolo.latency import TimingOptions
from nasyolo.space import Architecture
from nasyolo.training.job import run_job
from nasyolo.training.probe import seconds_per_step
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.hardware import CPU, choose_device
from nasyolo.utils.observer import Observer

WATCH_SECONDS = 2
# For the first workers, whose starting would disturb a timing on their machine.
START_SECONDS = 30
KINDS = {"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"}


@contextmanager
def cluster_at(address: str, device: str | None, observer: Observer) -> Iterator[Cluster]:
    word = (device or "auto").lower()
    if word not in (*KINDS, "auto"):
        raise InputError(f"--device {device}: with --ray it is cpu or cuda. --workers limits how much is used.")
    with connected(address):
        yield Cluster(Nodes(KINDS.get(word) or ("cuda" if ray.cluster_resources().get("GPU") else "cpu"), observer))


class Cluster(Machines):
    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.device, self.trained_on = nodes, torch.device(nodes.kind), nodes.typical.trains_as
        self._store, self._closing = Store(), threading.Event()
        self._taken, self._broken = Counter[str](), Counter[str]()  # seats, by node

    @property
    def count(self) -> int:
        return max(1, int(min(self._limit, sum(len(self._slots(node)) for node in self.nodes.usable))))

    @property
    def gpus(self) -> int:
        return min(self.count, sum(node.gpus for node in self.nodes.usable))

    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        own = CPU if self.device == CPU else choose_device(None)
        if own.type != self.device.type and timing and not (timing.device or timing.command or timing.runtime):
            raise InputError(
                "Latency is measured on this machine, which has no GPU as the cluster's trainings do. "
                "Run this on a node that has one, or give --latency-device cpu or --latency-command."
            )
        return own

    def probe(self, architecture: Architecture, classes: int, batch: int) -> float:
        node = self.nodes.typical
        question = architecture, classes, batch, self.device, max(1, self._slots(node)[0].cores)
        try:
            answer = run_on(node.id, seconds_per_step, *question, gpus=GLIMPSE * bool(node.gpus))
            return float(ray.get(answer, timeout=5 * ANSWER_SECONDS))
        except ray.exceptions.RayError as error:
            raise RunError(
                f"A first training step failed on node {node.name}: {getattr(error, 'cause', error)}"
            ) from None

    @contextmanager
    def at_work(self) -> Iterator[WorkerPool]:
        with WorkerPool() as workers:
            try:
                self._fill_slots(workers)
                workers.in_background(self._watch, workers)
                until = time.monotonic() + START_SECONDS
                while workers.count + self._broken.total() < self.count and time.monotonic() < until:
                    time.sleep(0.1)
                yield workers
            finally:
                self._closing.set()

    def __str__(self) -> str:
        return f"{super().__str__()}, on {len(self.nodes.usable)} of a Ray cluster's nodes"

    @property
    def _limit(self) -> float:
        return self.demand.workers or self.demand.trainings

    @cached_property
    def _most_on_a_gpu(self) -> float:
        """Ray fills one GPU before it takes the next, so few workers must each ask for much of one."""
        gpus = sum(node.gpus for node in self.nodes.usable)
        return math.ceil(self._limit / gpus) if gpus and self._limit < math.inf else math.inf

    def _slots(self, node: Node) -> list[Slot]:
        host = node.cores / node.devices, node.host_bytes / node.devices
        each = max(1, int(min(self._most_on_a_gpu, self.demand.room(self.device.type, node.free_bytes, *host))))
        cores, gpus = min(MOST_THREADS, node.cores // (each * node.devices)), 100 // each / 100 * bool(node.gpus)
        slot = Slot(
            node=node,
            cores=cores,
            gpus=gpus,
            work=run_job,
            store=self._store,
            closing=self._closing,
            on_broken=self._give_up,
        )
        return [slot] * (each * node.devices)

    def _give_up(self, node: Node, cause: str) -> None:
        self._broken[node.id] += 1
        if all(self._broken[each.id] == self._taken[each.id] for each in self.nodes.usable):
            raise RunError(f"No worker can start on the cluster. On node {node.name}: {cause}")
        self.nodes.observer.notice(f"A worker cannot start on node {node.name}, and the others go on: {cause}")

    def _watch(self, workers: WorkerPool) -> None:
        while not self._closing.wait(WATCH_SECONDS):
            self.nodes.refresh()
            self._fill_slots(workers)

    def _fill_slots(self, workers: WorkerPool) -> None:
        """The emptiest node first. A worker that fails is replaced in its seat, so only a lost node frees any."""
        nodes = self.nodes.usable
        while sum(self._taken[node.id] for node in nodes) < self._limit:
            if not (vacant := [slot for node in nodes for slot in self._slots(node)[self._taken[node.id] :][:1]]):
                return
            slot = min(vacant, key=lambda each: self._taken[each.node.id] / each.node.devices)
            self._taken[slot.node.id] += 1
            workers.in_background(workers.add_once_started, slot.fill)
