"""How many candidates to sample ahead of the results. The fewer, the more the sampler knows at each choice."""

import math
from dataclasses import dataclass

# The opening: these are sampled together, before there are any results to learn from.
OPENING_TRIALS = 8
# Proposed and timed together. More would keep the driver from its results for too long.
MAX_BATCH = 8
# However many workers there are, the sampler sees this many rounds of results.
MIN_ROUNDS = 3


def max_in_flight(trials: float) -> float:
    return max(OPENING_TRIALS, trials / MIN_ROUNDS)


@dataclass(frozen=True)
class Prefetch:
    workers: int
    screening_seconds: float  # that a worker needs for one candidate
    sampling_seconds: float  # that the driver needs to sample and time it
    trials: float = math.inf

    @property
    def load(self) -> float:
        """The share of its time that the driver needs to keep up."""
        return self.workers * self.sampling_seconds / max(self.screening_seconds, 1e-9)

    @property
    def lead(self) -> int:
        """Trials kept ready for the workers that fall free while the driver is busy: the length of its queue."""
        return round(min(self.workers / 3, self.load / max(1 - self.load, 1e-9)))

    def shortage(self, pending: int) -> int:
        """Return how many more trials should be pending."""
        return int(min(self.workers + self.lead, max_in_flight(self.trials))) - pending

    def batch(self, wanted: int) -> int:
        """Return how many to sample at once. A busy driver saves time by taking at least two."""
        return min(MAX_BATCH, max(wanted, 1 + (self.load > 0.5))) if wanted > 0 else 0
