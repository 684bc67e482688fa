"""Works on many images or files at once."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import joblib


def usable_cores() -> int:
    """Return the number of cores, within affinity masks and container limits."""
    return int(joblib.cpu_count())


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], most: int = 32
) -> Generator[Result]:
    """Yield the results in order. Work stays only a little ahead of the caller, so memory use is bounded."""
    cores = min(most, usable_cores())
    with ThreadPoolExecutor(cores) as threads:
        yield from threads.map(work, items, buffersize=2 * cores)
