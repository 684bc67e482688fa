"""Local workers for the benchmarks that train without a study."""

import sys
from collections.abc import Iterator, Sequence

from nasyolo.executors import Failure, Work
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.training.job import JobResult, run_job
from nasyolo.utils.parallel import usable_cores


def local_workers(work: Work = run_job, count: int | None = None, threads: int = 1) -> WorkerPool:
    return WorkerPool(ProcessWorker(work, threads) for _ in range(count or usable_cores()))


def outcomes(workers: WorkerPool, jobs: Sequence) -> Iterator[tuple[int, JobResult]]:
    """As they end, each with its job's index."""
    for index, news in workers.run(dict(enumerate(jobs))):
        if isinstance(news, Failure):
            sys.exit(news.reason)
        if isinstance(news, JobResult):
            yield index, news
