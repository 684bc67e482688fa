"""What the sampler loses by proposing while others still train, replayed on a table."""

import heapq
import random
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import optuna
from replay import Table

from nasyolo.search.prefetch import Prefetch
from nasyolo.search.sampling.front_sampler import FrontSampler
from nasyolo.search.time_model import TIMING_SECONDS

MARKS, LONGEST = (10, 25, 50), 100
SECONDS = 60


def finished(table: Table, seed: int, workers: int) -> Iterator[int]:
    """Rows as their trainings end, which take 30 to 90 s. Proposals run ahead of them as in a search."""
    sampler = FrontSampler([table.candidate(row) for row in table.within], table.floor, table.budget, seed)
    study, draws = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler), random.Random(seed)
    prefetch, waiting, running, now = Prefetch(workers, SECONDS, TIMING_SECONDS), deque(), [], 0.0
    while True:
        while count := prefetch.batch(prefetch.shortage(len(waiting) + len(running))):
            waiting.extend((trial.number, table.ask(trial)) for trial in (study.ask() for _ in range(count)))
        while waiting and len(running) < workers:
            heapq.heappush(running, (now + SECONDS * draws.uniform(0.5, 1.5), *waiting.popleft()))
        now, number, row = heapq.heappop(running)
        study.tell(number, [table.seen(seed)[row], table.costs[row]])
        yield row


def show_regret(path: Path, workers: int, seeds: int) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    table = Table(path)

    def curve(count: int, length: int) -> np.ndarray:
        orders = [list(islice(finished(table, seed, count), length)) for seed in range(seeds)]
        return np.median([[table.regret(order[:n], s) for n in range(length + 1)] for s, order in enumerate(orders)], 0)

    alone, together = curve(1, MARKS[-1]), curve(workers, LONGEST)
    for mark in MARKS:
        needed = next((n for n, regret in enumerate(together) if regret <= alone[mark] + 1e-9), None)
        reached = f"{needed} ({needed / mark:.2f} times)" if needed else f"over {LONGEST}"
        print(
            f"{path.stem}: regret {alone[mark]:.2f} takes one worker {mark} trainings, and {workers} {reached}",
            flush=True,
        )
