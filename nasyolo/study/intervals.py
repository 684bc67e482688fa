"""Intervals over seeds. SciPy is imported where it is used: that takes longer than the rest of a report."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

CONFIDENCE = 0.95
MOST_SEEDS = 50
# The normal quantile of 80%: the chance with which `seeds_to_show` wants a true gain to show.
POWER_QUANTILE = 0.84

Interval = tuple[float, float]


def student(freedom: float, among: int = 1) -> float:
    """The two-sided critical value, with Bonferroni's allowance for that many intervals."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - (1 - CONFIDENCE) / 2 / among))


@cache
def dunnett(compared: int, freedom: int) -> float:
    """The two-sided critical value for that many differences from one control.

    `scipy.stats.dunnett` takes unpaired samples only, and its Monte Carlo figure varies from call to call.
    """
    import numpy as np
    from scipy.optimize import brentq
    from scipy.special import chdtri, ndtr, roots_hermitenorm, roots_legendre

    # Given the control's error and the estimated deviation, the differences are independent.
    errors, error_weights = roots_hermitenorm(48)
    quantiles, quantile_weights = roots_legendre(200)
    deviations = np.sqrt(2 * chdtri(freedom, (quantiles + 1) / 2) / freedom)[:, None]

    def coverage(critical: float) -> float:
        within = ndtr(errors + critical * deviations) - ndtr(errors - critical * deviations)
        return float(quantile_weights @ within**compared @ error_weights) / (2 * math.sqrt(2 * math.pi))

    return float(brentq(lambda critical: coverage(critical) - CONFIDENCE, 1, 100))


@dataclass(frozen=True)
class Estimate:
    """Of a mean over seeds."""

    values: Sequence[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    @property
    def interval(self) -> Interval | None:
        if self.deviation is None:
            return None
        reach = student(len(self.values) - 1) * self.deviation / math.sqrt(len(self.values))
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class Paired:
    """Two or more models, each scored on the same two or more seeds."""

    scores: Mapping[int, Sequence[float]]
    control: int

    @property
    def seeds(self) -> int:
        return len(self.scores[self.control])

    @cached_property
    def deviation(self) -> float:
        """Pooled over all the models, of what is left once each model's and each seed's own effect is taken out."""
        centred = [[score - statistics.fmean(own) for score in own] for own in self.scores.values()]
        squares = sum((score - statistics.fmean(seed)) ** 2 for seed in zip(*centred, strict=True) for score in seed)
        return math.sqrt(squares / ((len(self.scores) - 1) * (self.seeds - 1)))

    def difference(self, model: int) -> float:
        return statistics.fmean(self.scores[model]) - statistics.fmean(self.scores[self.control])

    def interval(self, model: int) -> Interval:
        """Of the difference. The confidence is that of all the models' intervals holding at once."""
        reach = self._reach(self.seeds)
        return self.difference(model) - reach, self.difference(model) + reach

    def seeds_to_show(self, gap: float) -> int | None:
        """How many it would take for an interval to clear a true gap of this size. None if over MOST_SEEDS."""
        more = range(self.seeds + 1, MOST_SEEDS + 1)
        return next((seeds for seeds in more if self._reach(seeds, POWER_QUANTILE) < gap), None)

    def _reach(self, seeds: int, margin: float = 0.0) -> float:
        compared = len(self.scores) - 1
        return (dunnett(compared, compared * (seeds - 1)) + margin) * self.deviation * math.sqrt(2 / seeds)


def pooled_reach(scores: Sequence[Sequence[float]]) -> float:
    """Half the width of intervals that hold all these models' own means at once, when they share their seeds."""
    models, seeds = len(scores), len(scores[0])
    variance = statistics.fmean(map(statistics.variance, scores))
    # The part that a seed gives all models alike is seen only once for each seed: Satterthwaite's freedom.
    shared = statistics.variance(map(statistics.fmean, zip(*scores, strict=True)))
    spread = shared**2 + (variance - shared) ** 2 / max(1, models - 1)
    return student((seeds - 1) * variance**2 / spread, models) * math.sqrt(variance / seeds) if variance else 0.0
