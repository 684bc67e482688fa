"""Work on many images or files at once."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import joblib


def usable_cores() -> int:
    """Respects affinity masks and container limits."""
    return int(joblib.cpu_count())


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], most: int = 32
) -> Generator[Result]:
    """In order, and only a little ahead of its reader, so that memory does not grow with the items."""
    running, cores = deque[Future[Result]](), min(most, usable_cores())
    with ThreadPoolExecutor(cores) as threads:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > 2 * cores:
                yield running.popleft().result()
        yield from (each.result() for each in running)
