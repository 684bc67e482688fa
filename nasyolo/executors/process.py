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
from nasyolo.executors.serving import Line, serve
from nasyolo.utils.hardware import CPU, DeviceId
from nasyolo.utils.script import MAIN, Script, main_hidden

# One at a time, since starting a process borrows this one's environment.
STARTING = threading.Lock()


class ProcessWorker(Worker):
    def __init__(self, work: Work, threads: int = 1, device: torch.device = CPU) -> None:
        self.work, self.threads, self.device, self.site = work, threads, device, DeviceId.of(device)
        # Spawned, because CUDA cannot be forked, and macOS and Windows do not fork safely or at all.
        context = multiprocessing.get_context("spawn")
        self._line, self._theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(self._theirs, work, device, _blocks()), daemon=True)

    def give(self, job: Any, shares: int) -> None:
        self._send((job, shares * self.threads))

    def tell(self, signal: Signal) -> None:
        self._send(signal)

    def listen(self, seconds: float) -> Any:
        self._start()
        with _broken_as_ended():
            return self._line.recv() if self._line.poll(seconds) else None

    def kill(self) -> None:
        with STARTING:
            self._theirs.close()
            if self._process.pid:
                self._process.kill()
                self._process.join()

    def cause_of_death(self) -> str:
        self._process.join(5)  # for its own exit code, not our kill's
        return f"with exit code {self._process.exitcode}"

    def successor(self) -> ProcessWorker:
        return ProcessWorker(self.work, self.threads, self.device)

    def _start(self) -> None:
        if not self._theirs.closed:
            with STARTING, _interrupts_held(), _workers_environment(), main_hidden():
                if not self._theirs.closed:  # as it is once killed
                    self._process.start()
                self._theirs.close()

    def _send(self, message: object) -> None:
        pickled = pickle.dumps(message)  # the pipe's own way would put tensors in shared memory
        with _broken_as_ended():
            self._line.send_bytes(pickled)


@contextmanager
def _workers_environment() -> Iterator[None]:
    """It touches no other variable, since another thread may be starting a command."""
    added = {name: value for name, value in ENVIRONMENT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _broken_as_ended() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise EOFError from None


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. A worker inherits this, and so leaves it to the driver."""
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
    """The registry, and the script if that defines a block. It is unpickled only once the script has run."""
    pickled = pickle.dumps(BLOCKS)
    with STARTING:  # or the script may be hidden
        return Script.running() if MAIN.encode() in pickled else None, pickled


def _main(line: Line, work: Work, device: torch.device, blocks: tuple[Script | None, bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    script, pickled = blocks
    if script:
        script.define()
    serve(line, work, pickle.loads(pickled), device)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
