"""How far the sampler runs ahead of its results. The less, the more it knows at each choice."""

import math
from dataclasses import dataclass

# It needs results to learn from, so these are proposed together, before there are any.
OPENING_TRIALS = 8
# Proposed and timed together. More would keep the driver from its results for too long.
MOST_BATCH = 8
# However many workers there are, it gets this many rounds of results. Screening is short, so that costs little.
LEAST_ROUNDS = 3


def most_in_flight(trials: float) -> float:
    return max(OPENING_TRIALS, trials / LEAST_ROUNDS)


@dataclass(frozen=True)
class Prefetch:
    workers: int
    screening_seconds: float  # of a worker, for one candidate
    intake_seconds: float  # of the driver, to propose and time it
    trials: float = math.inf

    @property
    def load(self) -> float:
        """The share of its time that the driver needs to keep up."""
        return self.workers * self.intake_seconds / max(self.screening_seconds, 1e-9)

    @property
    def lead(self) -> int:
        """Trials kept ready for the workers that fall free while the driver is busy: the length of its queue."""
        return round(min(self.workers / 3, self.load / max(1 - self.load, 1e-9)))

    def shortage(self, pending: int) -> int:
        """Of trials that have been proposed and have no score yet."""
        return int(min(self.workers + self.lead, most_in_flight(self.trials))) - pending

    def batch(self, wanted: int) -> int:
        """A busy driver saves time by taking two at once."""
        return min(MOST_BATCH, max(wanted, 1 + (self.load > 0.5))) if wanted > 0 else 0
