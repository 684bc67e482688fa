"""Worker processes that stay warm from one training to the next, and never outlive the search."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Self
from unittest import mock

from nasyolo.errors import RunError
from nasyolo.hardware import claim_cpu
from nasyolo.training.job import Job, OnProgress, Outcome, run_job

POLL_SECONDS = 0.5
# A small network gains nothing from more.
MOST_THREADS = 8

Work = Callable[[Job, OnProgress], Outcome]


@dataclass(frozen=True)
class Failure:
    reason: str


class Workers:
    def __init__(self, count: int, threads: int, work: Work = run_job) -> None:
        self.count, self.threads, self.work = count, threads, work
        self._processes: dict[Connection, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for connection in list(self._processes):
            self._retire(connection)

    def spread(self, jobs: int) -> int:
        """How many workers' threads each of so few jobs gets. It is settled beforehand, or no seed would repeat."""
        return max(1, min(self.count // max(1, jobs), MOST_THREADS // self.threads))

    def run(
        self, jobs: Mapping[int, Job], deadline: float | None = None
    ) -> Generator[tuple[int, float | Outcome | Failure], None, None]:
        """Starts the jobs in order. Yields a job's key with the share of it that is done, and at last with its end."""
        waiting, busy = list(jobs), dict[Connection, int]()
        try:
            while (waiting or busy) and (deadline is None or time.monotonic() < deadline):
                while len(self._processes) < self.count:
                    self._start()
                for connection in [each for each in self._processes if each not in busy][: len(waiting)]:
                    busy[connection] = waiting.pop(0)
                    with suppress(OSError):  # a dead worker is noticed below
                        connection.send((jobs[busy[connection]], self.threads * self.spread(len(jobs))))
                ready = wait(list(busy), POLL_SECONDS)
                for connection in [each for each in busy if each in ready]:
                    try:
                        message = connection.recv()
                    except (EOFError, OSError):
                        self._processes[connection].join(5)  # for its own exit code, not our kill's
                        message = Failure(f"its worker died with exit code {self._retire(connection)}; out of memory?")
                    key = busy[connection] if isinstance(message, float) else busy.pop(connection)
                    # After some errors, CUDA's among them, a process fails everything it is given.
                    if isinstance(message, Failure) and connection in self._processes:
                        self._retire(connection)
                    yield key, message
        finally:
            for connection in busy:
                self._retire(connection)

    def _start(self) -> None:
        # Spawned, because CUDA cannot be forked, and macOS and Windows do not fork safely or at all.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self.work), daemon=True)
        # Ctrl-C reaches the whole process group. Workers inherit this and leave it to the driver.
        on_main = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN) if on_main else None
        try:
            # Huge pages for glibc's heap, which makes a step about 3% faster. It reads this only as a process starts.
            with mock.patch.dict(os.environ, {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} | os.environ):
                process.start()
        finally:
            if on_main:
                signal.signal(signal.SIGINT, previous)
        theirs.close()
        self._processes[ours] = process

    def _retire(self, connection: Connection) -> int | None:
        process = self._processes.pop(connection)
        process.kill()
        process.join()
        connection.close()
        return process.exitcode


def _serve(connection: Connection, work: Work) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job, threads = connection.recv()
            claim_cpu(threads)
            connection.send(_attempt(work, job, connection))


def _attempt(work: Work, job: Job, connection: Connection) -> Outcome | Failure:
    try:
        return work(job, lambda step, loss: connection.send(step / job.steps))
    except RunError as error:
        return Failure(str(error))
    except Exception as error:  # whatever breaks one candidate must not end the search
        return Failure(f"{type(error).__name__}: {error}")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
