"""Hands jobs to a pool of workers, and replaces those that die or hang."""

import math
import time
from collections.abc import Generator, Iterator, Mapping
from multiprocessing.connection import wait
from typing import Self

from nasyolo.observer import duration
from nasyolo.search.worker import Failure, Work, Worker
from nasyolo.training.job import Job, Outcome, run_job

POLL_SECONDS = 0.5
# A small network gains nothing from more.
MOST_THREADS = 8


class Workers:
    def __init__(self, count: int, threads: int, work: Work = run_job) -> None:
        self.count, self.threads, self.work = count, threads, work
        self._workers: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in list(self._workers):
            self._retire(worker)

    def spread(self, jobs: int) -> int:
        """How many workers' threads each of so few jobs gets. It is settled beforehand, or no seed would repeat."""
        return max(1, min(self.count // max(1, jobs), MOST_THREADS // self.threads))

    def run(
        self, jobs: Mapping[int, Job], deadline: float | None = None, patience: float = math.inf
    ) -> Generator[tuple[int, float | Outcome | Failure], None, None]:
        """Starts the jobs in order. Yields a job's key with the share of it that is done, and at last with its end.

        A job fails if it is silent for `patience` seconds. An OSError, such as a full disk, is raised here.
        """
        waiting, busy, repeated = list(jobs), dict[Worker, int](), set[int]()
        try:
            while (waiting or busy) and (deadline is None or time.monotonic() < deadline):
                while len(self._workers) < self.count:
                    self._workers.append(Worker(self.work))
                for worker in [each for each in self._workers if each not in busy][: len(waiting)]:
                    busy[worker] = waiting.pop(0)
                    worker.give(jobs[busy[worker]], self.threads * self.spread(len(jobs)))
                for worker, news in self._news(list(busy), patience):
                    if isinstance(news, OSError):
                        raise news
                    key = busy[worker] if isinstance(news, float) else busy.pop(worker)
                    # After some errors, CUDA's among them, a process fails everything it is given.
                    if news is None or isinstance(news, Failure):
                        self._retire(worker)
                    if news is None and key not in repeated:  # it may have been killed for another's fault
                        repeated.add(key)
                        waiting.insert(0, key)
                    else:
                        yield key, _death(worker) if news is None else news
        finally:
            for worker in busy:
                self._retire(worker)

    def _news(
        self, busy: list[Worker], patience: float
    ) -> Iterator[tuple[Worker, float | Outcome | Failure | OSError | None]]:
        start = time.monotonic()
        ready = wait([worker.connection for worker in busy], POLL_SECONDS)
        # Time in which this process stood still too, as after Ctrl-Z, is no sign of a hang.
        waited = min(time.monotonic() - start, 2 * POLL_SECONDS)
        for worker in busy:
            worker.silence += waited
            if worker.connection in ready:
                yield worker, worker.listen()
            elif worker.silence > patience:
                yield worker, Failure(f"it hung: there was no progress in {duration(patience)}")

    def _retire(self, worker: Worker) -> None:
        if worker in self._workers:
            self._workers.remove(worker)
            worker.retire()


def _death(worker: Worker) -> Failure:
    return Failure(f"its worker died twice, with exit code {worker.process.exitcode}; out of memory?")
