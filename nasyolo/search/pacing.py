"""How far the sampler runs ahead of its results."""

import math

# It needs results to learn from, so these are proposed together, before there are any.
OPENING_TRIALS = 8
# Proposed and timed together. More would keep the driver from its workers for too long.
LEAST_BATCH, MOST_BATCH = 2, 8
# However many workers there are, it gets this many rounds of results. Screening is short, so that costs little.
LEAST_ROUNDS = 3


def lead(workers: int) -> int:
    """Trials kept ready, for the workers that fall free while the driver times the next ones."""
    return workers // 3


def shortage(workers: int, pending: int, trials: float = math.inf) -> int:
    """Of trials that have been proposed and have no score yet."""
    return int(min(workers + lead(workers), max(OPENING_TRIALS, trials / LEAST_ROUNDS))) - pending


def batch(wanted: int) -> int:
    return min(MOST_BATCH, max(LEAST_BATCH, wanted)) if wanted > 0 else 0
