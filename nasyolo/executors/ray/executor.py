"""Runs jobs on the nodes of a Ray cluster."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import ray
import torch

from nasyolo.executors.base import MAX_THREADS, Capacity, Demand, Executor
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.ray.connection import connected
from nasyolo.executors.ray.nodes import ANSWER_SECONDS, GPU_SLIVER, Node, Nodes, run_on
from nasyolo.executors.ray.payload import ObjectStore
from nasyolo.executors.ray.worker import Slot
from nasyolo.latency import TimingOptions
from nasyolo.space import Architecture
from nasyolo.training.probe import seconds_per_step
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.hardware import CPU, choose_device
from nasyolo.utils.observer import Observer

WATCH_SECONDS = 2
# How long to wait for the first workers. Their start-up would disturb a timing on the same machine.
START_SECONDS = 30
KINDS = {"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"}


@contextmanager
def ray_executor(address: str, device: str | None, observer: Observer) -> Iterator[RayExecutor]:
    if (name := (device or "auto").lower()) not in (*KINDS, "auto"):
        raise InputError(f"--device {device}: with --ray it is cpu or cuda. --workers limits how much is used.")
    with connected(address):
        kind = KINDS.get(name) or ("cuda" if ray.cluster_resources().get("GPU") else "cpu")
        yield RayExecutor(Nodes(kind, observer))


class RayExecutor(Executor):
    def __init__(self, nodes: Nodes) -> None:
        self.nodes, self.device, self.trained_on = nodes, torch.device(nodes.kind), nodes.typical.training_label
        self._first_gpus = sum(node.gpus for node in nodes.usable)
        self._store, self._closing = ObjectStore(), threading.Event()
        self._taken, self._broken = Counter[str](), Counter[str]()  # slots, by node id

    def capacity(self, demand: Demand) -> Capacity:
        nodes = self.nodes.usable
        slots = sum(self._slots_per_device(node, demand) * node.devices for node in nodes)
        workers = max(1, int(min(_worker_limit(demand), slots)))
        return Capacity(workers, gpus=min(workers, sum(node.gpus for node in nodes)), nodes=len(nodes))

    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        local = CPU if self.device == CPU else choose_device(None)
        if local.type != self.device.type and timing and not (timing.device or timing.command or timing.runtime):
            raise InputError(
                "Latency is measured on this machine, which has no GPU as the cluster's trainings do. "
                "Run this on a node that has one, or give --latency-device cpu or --latency-command."
            )
        return local

    def probe(self, demand: Demand, architecture: Architecture, classes: int, batch: int) -> float:
        node = self.nodes.typical
        arguments = architecture, classes, batch, self.device, max(1, self._slot(node, demand).cores)
        try:
            seconds = run_on(node.id, seconds_per_step, *arguments, gpus=GPU_SLIVER * bool(node.gpus))
            return float(ray.get(seconds, timeout=5 * ANSWER_SECONDS))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise RunError(f"A first training step failed on node {node.name}: {cause}") from None

    @contextmanager
    def start(self, demand: Demand) -> Iterator[WorkerPool]:
        with WorkerPool() as pool:
            try:
                self._fill_slots(pool, demand)
                pool.in_background(self._watch_nodes, pool, demand)
                until = time.monotonic() + START_SECONDS
                while pool.count + self._broken.total() < self.capacity(demand).workers and time.monotonic() < until:
                    time.sleep(0.1)
                yield pool
            finally:
                self._closing.set()

    def _slots_per_device(self, node: Node, demand: Demand) -> int:
        host = node.cores / node.devices, node.host_bytes / node.devices
        room = demand.workers_per_device(self.device.type, node.free_bytes, *host)
        # Ray fills one GPU before it takes the next, so few workers must each ask for a large part of one.
        limit = _worker_limit(demand) / self._first_gpus if self._first_gpus else math.inf
        return max(1, math.ceil(min(room, limit)))

    def _slot(self, node: Node, demand: Demand) -> Slot:
        count = self._slots_per_device(node, demand)
        cores, gpus = min(MAX_THREADS, node.cores // (count * node.devices)), 100 // count / 100 * bool(node.gpus)
        return Slot(node, cores, gpus, self._store, self._closing, self._on_broken_slot)

    def _on_broken_slot(self, node: Node, cause: str) -> None:
        self._broken[node.id] += 1
        if all(self._broken[other.id] == self._taken[other.id] for other in self.nodes.usable):
            raise RunError(f"No worker can start on the cluster. On node {node.name}: {cause}")
        self.nodes.observer.notice(f"A worker cannot start on node {node.name}, and the others go on: {cause}")

    def _watch_nodes(self, pool: WorkerPool, demand: Demand) -> None:
        while not self._closing.wait(WATCH_SECONDS):
            self.nodes.refresh()
            self._fill_slots(pool, demand)

    def _fill_slots(self, pool: WorkerPool, demand: Demand) -> None:
        """Start workers, on the emptiest node first. The pool itself replaces a worker that fails."""
        nodes, taken = self.nodes.usable, self._taken
        while sum(taken[node.id] for node in nodes) < _worker_limit(demand):
            vacant = [node for node in nodes if taken[node.id] < self._slots_per_device(node, demand) * node.devices]
            if not vacant:
                return
            emptiest = min(vacant, key=lambda node: taken[node.id] / node.devices)
            taken[emptiest.id] += 1
            pool.in_background(pool.add_once_started, self._slot(emptiest, demand).start_worker)


def _worker_limit(demand: Demand) -> float:
    return demand.workers or demand.trainings
