"""Times several calls side by side, so that a machine's drift touches them all alike."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

ROUNDS = 9
BURST_SECONDS = 0.02
LEAST_RUNS = 3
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
        """The widest spread among any one call's rounds: the middle half of their medians, as a share of the median."""
        quartiles = (np.percentile([np.median(runs) for runs in own], [25, 50, 75]) for own in self.rounds)
        return max((float((high - low) / middle) for low, middle, high in quartiles), default=0.0)


def cpu_clock(threads: int, *, in_caller: bool = True) -> Clock:
    """For work on the CPU. One thread's own CPU time leaves out the turns that other processes take on its core."""
    # Several threads wait for each other, and Windows counts CPU time in steps of 16 ms.
    if threads > 1 or os.name == "nt":
        return time.perf_counter
    return time.thread_time if in_caller else time.process_time


def interleave(calls: Sequence[Call], rounds: int = ROUNDS, clock: Clock | None = None) -> list[Rounds]:
    by_round = [[_burst(call, clock or time.perf_counter) for call in calls] for _ in range(rounds)]
    return [list(own) for own in zip(*by_round, strict=True)]


def summarise(rounds: Rounds) -> tuple[float, float]:
    """The median and the 95th percentile. Each round has one vote in the median, so a disturbed round has no more."""
    return float(np.median([np.median(runs) for runs in rounds])), float(np.percentile(np.concatenate(rounds), 95))


def noise_of(rounds: Rounds) -> float:
    """Half the width of a 95% interval of the median, as a share of it: the notch of a box plot."""
    return NOTCH * Timing([rounds]).spread / len(rounds) ** 0.5


def without_drift(
    calls: Sequence[Call], reference: Call, reference_ms: float, rounds: int = ROUNDS, clock: Clock | None = None
) -> Timing:
    """Times each call between two bursts of the reference, and scales it by how far those were from its known time."""
    timings = interleave([reference, *(each for call in calls for each in (call, reference))], rounds, clock)
    paces = np.array([[np.median(runs) for runs in own] for own in timings[::2]]) / reference_ms
    scaled = [
        [runs / pace for runs, pace in zip(own, around, strict=True)]
        for own, around in zip(timings[1::2], (paces[:-1] + paces[1:]) / 2, strict=True)
    ]
    return Timing(scaled, float(np.median(paces)) - 1)


def _burst(call: Call, clock: Clock) -> np.ndarray:
    # The call before this one has pushed our weights out of the caches.
    call()
    call()
    marks = [clock()]
    while len(marks) <= LEAST_RUNS or marks[-1] - marks[0] < BURST_SECONDS:
        call()
        marks.append(clock())
    return 1000 * np.diff(marks)
