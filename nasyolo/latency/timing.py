"""Times several calls side by side, so that a machine's drift affects them all alike."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

ROUNDS = 9
BURST_SECONDS = 0.02
MIN_RUNS = 3
NOTCH = 1.58

Call = Callable[[], object]
Clock = Callable[[], float]
# For one call: the milliseconds of each run, in each round.
Rounds = list[np.ndarray]


@dataclass(frozen=True)
class Timing:
    rounds: list[Rounds]  # of each call
    drift: float = 0.0  # the share by which the reference was slower than its known time

    @property
    def spread(self) -> float:
        return max(map(_spread, self.rounds), default=0.0)

    @property
    def noises(self) -> list[float]:
        """Return half the 95% interval of each call's median, as a share of it. This is the notch of a box plot."""
        return [NOTCH * _spread(rounds) / len(rounds) ** 0.5 for rounds in self.rounds]


def cpu_clock(threads: int, *, in_caller: bool = True) -> Clock:
    """Return the clock for work on the CPU. For one thread that is CPU time, which other processes do not add to."""
    # Several threads wait for each other, and Windows counts CPU time in steps of 16 ms.
    if threads > 1 or os.name == "nt":
        return time.perf_counter
    return time.thread_time if in_caller else time.process_time


def interleave(calls: Sequence[Call], rounds: int, clock: Clock) -> list[Rounds]:
    by_round = [[_burst(call, clock) for call in calls] for _ in range(rounds)]
    return [list(bursts) for bursts in zip(*by_round, strict=True)]


def median_ms(call: Call, rounds: int, clock: Clock) -> float:
    return summarise(interleave([call], rounds, clock)[0])[0]


def summarise(rounds: Rounds) -> tuple[float, float]:
    """Return the median and the 95th percentile. Each round counts once in the median, however many runs it has."""
    return float(np.median([np.median(runs) for runs in rounds])), float(np.percentile(np.concatenate(rounds), 95))


def _spread(rounds: Rounds) -> float:
    """Return the interquartile range of the rounds' medians, as a share of their median."""
    low, middle, high = np.percentile([np.median(runs) for runs in rounds], [25, 50, 75])
    return float((high - low) / middle)


def without_drift(calls: Sequence[Call], reference: Call, reference_ms: float, rounds: int, clock: Clock) -> Timing:
    """Time each call between two bursts of the reference, and divide by how much slower those were than usual."""
    timings = interleave([reference, *chain.from_iterable((call, reference) for call in calls)], rounds, clock)
    paces = np.array([[np.median(runs) for runs in bursts] for bursts in timings[::2]]) / reference_ms
    scaled = [
        [runs / pace for runs, pace in zip(bursts, around, strict=True)]
        for bursts, around in zip(timings[1::2], (paces[:-1] + paces[1:]) / 2, strict=True)
    ]
    return Timing(scaled, float(np.median(paces)) - 1)


def _burst(call: Call, clock: Clock) -> np.ndarray:
    # Warm up, since the previous network has pushed this one's weights out of the caches.
    call()
    call()
    marks = [clock()]
    while len(marks) <= MIN_RUNS or marks[-1] - marks[0] < BURST_SECONDS:
        call()
        marks.append(clock())
    return 1000 * np.diff(marks)
