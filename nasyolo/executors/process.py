"""A worker on this machine. It starts with its first job, and never outlives the driver."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

import torch

from nasyolo.blocks import BLOCKS
from nasyolo.executors import ENVIRONMENT, Signal, Work, Worker
from nasyolo.executors.serving import Connection, serve
from nasyolo.utils.hardware import CPU, DeviceId
from nasyolo.utils.script import MAIN, Script, main_hidden

# One at a time, since starting a process borrows this one's environment.
STARTING = threading.Lock()


class ProcessWorker(Worker):
    def __init__(self, work: Work, threads: int = 1, device: torch.device = CPU) -> None:
        self.work, self.threads, self.device, self.device_id = work, threads, device, DeviceId.of(device)
        # Spawned, because CUDA cannot be forked, and macOS and Windows do not fork safely or at all.
        context = multiprocessing.get_context("spawn")
        self._connection, self._child_end = context.Pipe()
        self._process = context.Process(target=_main, args=(self._child_end, work, device, _blocks()), daemon=True)

    def submit(self, job: Any, shares: int) -> None:
        self._send((job, shares * self.threads))

    def send_signal(self, signal: Signal) -> None:
        self._send(signal)

    def receive(self, seconds: float) -> Any:
        self._start()
        with _as_eof():
            return self._connection.recv() if self._connection.poll(seconds) else None

    def kill(self) -> None:
        with STARTING:
            self._child_end.close()
            if self._process.pid:
                self._process.kill()
                self._process.join()

    def cause_of_death(self) -> str:
        self._process.join(5)  # for its own exit code, not our kill's
        return f"with exit code {self._process.exitcode}"

    def replacement(self) -> ProcessWorker:
        return ProcessWorker(self.work, self.threads, self.device)

    def _start(self) -> None:
        if not self._child_end.closed:
            with STARTING, _sigint_blocked(), _workers_environment(), main_hidden():
                if not self._child_end.closed:  # as it is once killed
                    self._process.start()
                self._child_end.close()

    def _send(self, message: object) -> None:
        pickled = pickle.dumps(message)  # the pipe's own way would put tensors in shared memory
        with _as_eof():
            self._connection.send_bytes(pickled)


@contextmanager
def _workers_environment() -> Iterator[None]:
    """Set only the workers' variables, because another thread may be starting a command."""
    added = {name: value for name, value in ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _as_eof() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise EOFError from None


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block SIGINT. A new worker inherits that, and so leaves Ctrl-C to the driver."""
    if os.name == "nt":
        yield
        return
    resource_tracker.ensure_running()  # starting it would let the signal through again
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _blocks() -> tuple[Script | None, bytes]:
    """Return the user's script if it defines a block, and the registry, pickled until that script has run."""
    pickled = pickle.dumps(BLOCKS)
    with STARTING:  # or the script may be hidden
        return Script.running() if MAIN.encode() in pickled else None, pickled


def _main(connection: Connection, work: Work, device: torch.device, blocks: tuple[Script | None, bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    script, pickled = blocks
    if script:
        script.define()
    serve(connection, work, pickle.loads(pickled), device)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
