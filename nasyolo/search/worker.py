"""A process that stays warm from one training to the next, and never outlives the search."""

import errno
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from unittest import mock

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import BlockKind
from nasyolo.errors import RunError
from nasyolo.hardware import claim_cpu
from nasyolo.training.job import Job, OnProgress, Outcome

HUGE_PAGES = "glibc.malloc.hugetlb=1"

Work = Callable[[Job, OnProgress], Outcome]


@dataclass(frozen=True)
class Failure:
    reason: str


class Worker:
    def __init__(self, work: Work) -> None:
        # Spawned, because CUDA cannot be forked, and macOS and Windows do not fork safely or at all.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, work, BLOCKS), daemon=True)
        self.silence, self._sender = 0.0, threading.Thread()
        # Huge pages for glibc's heap, which makes a step about 3% faster. It reads this only as a process starts.
        with _interrupts_held(), mock.patch.dict(os.environ, {"GLIBC_TUNABLES": HUGE_PAGES} | os.environ):
            self.process.start()
        theirs.close()

    def give(self, job: Job, threads: int) -> None:
        """From a thread, since a large job waits in the pipe until the worker reads it."""

        def send(message: bytes) -> None:
            with suppress(OSError):  # a dead worker is noticed when it is listened to
                self.connection.send_bytes(message)

        self._sender = threading.Thread(target=send, args=[pickle.dumps((job, threads))], daemon=True)
        self._sender.start()
        self.silence = 0

    def listen(self) -> float | Outcome | Failure | OSError | None:
        """None if it has died."""
        self.silence = 0
        with suppress(EOFError, OSError):
            return self.connection.recv()
        self.process.join(5)  # for its own exit code, not our kill's
        return None

    def retire(self) -> None:
        self.process.kill()
        self.process.join()
        if self._sender.is_alive():
            self._sender.join()
        self.connection.close()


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


def _serve(connection: Connection, work: Work, blocks: dict[str, BlockKind]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    BLOCKS.update(blocks)  # with those that the user registered
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the driver has gone
        while True:
            job, threads = connection.recv()
            claim_cpu(threads)
            connection.send(_attempt(work, job, connection))


def _attempt(work: Work, job: Job, connection: Connection) -> Outcome | Failure | OSError:
    try:
        return work(job, lambda step, loss: connection.send(step / job.steps))
    except RunError as error:
        return Failure(str(error))
    except Exception as error:  # whatever breaks one candidate must not end the search
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOMEM):
            return error  # the machine's fault, so the candidate keeps its turn
        return Failure(f"{type(error).__name__}: {error}")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
