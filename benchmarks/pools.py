"""Local workers for the benchmarks that train without a study."""

import sys
from collections.abc import Iterator, Sequence

from nasyolo.parallel import usable_cores
from nasyolo.training.job import Outcome, run_job
from nasyolo.workers import Failure, Work
from nasyolo.workers.pool import Workers
from nasyolo.workers.process import ProcessWorker


def local_workers(work: Work = run_job, count: int | None = None, threads: int = 1) -> Workers:
    return Workers(ProcessWorker(work, threads) for _ in range(count or usable_cores()))


def outcomes(workers: Workers, jobs: Sequence) -> Iterator[tuple[int, Outcome]]:
    """As they end, each with its job's index."""
    for index, news in workers.run(dict(enumerate(jobs))):
        if isinstance(news, Failure):
            sys.exit(news.reason)
        if isinstance(news, Outcome):
            yield index, news
