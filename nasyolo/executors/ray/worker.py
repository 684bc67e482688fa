"""A worker on a cluster's node: a Ray actor around the same loop as a local worker's."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import torch

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import BlockKind
from nasyolo.executors import Signal, Worker
from nasyolo.executors.ray.nodes import Node, run_on
from nasyolo.executors.ray.payload import ObjectStore, RemoteResult, run_payload
from nasyolo.executors.serving import serve
from nasyolo.training.job import Job
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import atomic_write
from nasyolo.utils.hardware import DeviceId

ATTEMPTS = 3


class Actor:
    """Runs `serve` and acts as its connection. The driver calls `put` and `take`."""

    def __init__(self, blocks: dict[str, BlockKind], kind: str) -> None:
        self._device = torch.device("cuda", 0) if kind == "cuda" else torch.device(kind)  # Ray shows it one GPU
        self._inbox, self._outbox = queue.SimpleQueue[Any](), queue.SimpleQueue[Any]()
        threading.Thread(target=serve, args=(self, run_payload, blocks, self._device), daemon=True).start()

    def device_id(self) -> DeviceId:
        return DeviceId.of(self._device)

    def put(self, message: Any) -> None:
        self._inbox.put(message)

    def take(self, seconds: float) -> Any:
        with suppress(queue.Empty):
            return self._outbox.get(timeout=seconds)

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def recv(self) -> Any:
        return self._inbox.get()

    def poll(self) -> bool:
        return not self._inbox.empty()


@dataclass(frozen=True)
class Slot:
    """The part of a node that one worker uses."""

    node: Node
    cores: int
    gpus: float
    store: ObjectStore
    closing: threading.Event
    on_broken: Callable[[Node, str], None]  # called if no worker can start in it

    def start_worker(self) -> RayWorker | None:
        """Block while other work holds the node. Return None if the node has left or the study is over."""
        kind = "cuda" if self.gpus else "cpu"
        for _ in range(ATTEMPTS):
            actor = run_on(self.node.id, Actor, BLOCKS, kind, cores=self.cores, gpus=self.gpus)
            try:
                return RayWorker(self, actor, self.wait_for(actor.device_id.remote()))
            except ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
            ray.kill(actor)
            if not self.node_answers():
                return None
        self.on_broken(self.node, cause)
        return None

    def node_answers(self) -> bool:
        with suppress(ray.exceptions.RayError):
            return not self.closing.is_set() and self.wait_for(run_on(self.node.id, lambda: True))
        return False

    def wait_for(self, answer: ray.ObjectRef) -> Any:
        while not self.closing.is_set() and not ray.wait([answer], timeout=0.2)[0]:
            pass
        return ray.get(answer, timeout=0)


class RayWorker(Worker):
    def __init__(self, slot: Slot, actor: Any, device_id: DeviceId) -> None:
        self.slot, self._actor, self.device_id, self._is_killed = slot, actor, device_id, False
        self._pending: ray.ObjectRef | None = None
        self._checkpoint: Path | None = None

    def submit(self, job: Job, shares: int) -> None:
        self._checkpoint = job.segment.save if job.segment else None
        try:
            payload = self.slot.store.payload(job)
        except ray.exceptions.RayError as error:
            raise RunError(f"Ray's object store on this machine cannot take the images: {error}") from None
        self._actor.put.remote((payload, max(1, self.slot.cores)))

    def send_signal(self, signal: Signal) -> None:
        self._actor.put.remote(signal)

    def receive(self, seconds: float) -> Any:
        if self._is_killed:
            raise EOFError
        # A frozen process never answers, so the wait has its own limit, and the same call is awaited again.
        pending = self._pending = self._pending or self._actor.take.remote(seconds)
        if not ray.wait([pending], timeout=2 * seconds)[0]:
            return None
        try:
            self._pending, message = None, ray.get(pending)
        except ray.exceptions.RayError:
            raise EOFError from None
        if isinstance(message, OSError):
            return OSError(f"On node {self.slot.node.name}: {message}.")
        if not isinstance(message, RemoteResult):
            return message
        if self._checkpoint and message.checkpoint is not None:
            with atomic_write(self._checkpoint) as temporary:
                temporary.write_bytes(message.checkpoint)
        return replace(message, checkpoint=None, node=self.slot.node.name)

    def kill(self) -> None:
        self._is_killed = True
        ray.kill(self._actor)

    def cause_of_death(self) -> str | None:
        return f"on node {self.slot.node.name}" if self.slot.node_answers() else None

    def replacement(self) -> RayWorker | None:
        return self.slot.start_worker()
