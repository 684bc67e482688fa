"""Confidence intervals over seeds or images. SciPy is imported late, because that takes longer than a report."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

CONFIDENCE = 0.95
MAX_SEEDS = 50
POWER_QUANTILE = 0.84  # of the normal distribution, for a statistical power of 80%

Interval = tuple[float, float]


def student_t(dof: float, comparisons: int = 1) -> float:
    """Return the two-sided critical value of Student's t, with the Bonferroni correction."""
    from scipy.special import stdtrit

    return float(stdtrit(dof, 1 - (1 - CONFIDENCE) / 2 / comparisons))


@cache
def dunnett(comparisons: int, dof: int) -> float:
    """Return Dunnett's two-sided critical value for that many comparisons with one control.

    `scipy.stats.dunnett` takes unpaired samples only, and its result is random.
    """
    import numpy as np
    from scipy.optimize import brentq
    from scipy.special import chdtri, ndtr, roots_hermitenorm, roots_legendre

    # Given the control's error and the estimated deviation, the differences are independent.
    errors, error_weights = roots_hermitenorm(48)
    quantiles, quantile_weights = roots_legendre(200)
    deviations = np.sqrt(2 * chdtri(dof, (quantiles + 1) / 2) / dof)[:, None]

    def coverage(critical: float) -> float:
        within = ndtr(errors + critical * deviations) - ndtr(errors - critical * deviations)
        return float(quantile_weights @ within**comparisons @ error_weights) / (2 * math.sqrt(2 * math.pi))

    return float(brentq(lambda critical: coverage(critical) - CONFIDENCE, 1, 100))


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with its standard deviation and confidence interval."""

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
        half_width = student_t(len(self.values) - 1) * self.deviation / math.sqrt(len(self.values))
        return self.mean - half_width, self.mean + half_width


@dataclass(frozen=True)
class Paired:
    """Compares models with a control. All were scored on the same two or more seeds."""

    scores: Mapping[int, Sequence[float]]
    control: int

    @property
    def seeds(self) -> int:
        return len(self.scores[self.control])

    @cached_property
    def deviation(self) -> float:
        """Return the pooled standard deviation that remains without the effects of model and seed."""
        centred = [[score - statistics.fmean(scores) for score in scores] for scores in self.scores.values()]
        squares = sum((score - statistics.fmean(seed)) ** 2 for seed in zip(*centred, strict=True) for score in seed)
        return math.sqrt(squares / ((len(self.scores) - 1) * (self.seeds - 1)))

    def difference(self, model: int) -> float:
        return statistics.fmean(self.scores[model]) - statistics.fmean(self.scores[self.control])

    def interval(self, model: int) -> Interval:
        """Return the interval of the difference from the control, corrected for the number of models."""
        half_width = self._half_width(self.seeds)
        return self.difference(model) - half_width, self.difference(model) + half_width

    def seeds_to_detect(self, gap: float) -> int | None:
        """Return how many seeds would detect a true gap of this size, or None if that is over MAX_SEEDS."""
        more = range(self.seeds + 1, MAX_SEEDS + 1)
        return next((seeds for seeds in more if self._half_width(seeds, POWER_QUANTILE) < gap), None)

    def _half_width(self, seeds: int, power_quantile: float = 0.0) -> float:
        others = len(self.scores) - 1
        return (dunnett(others, others * (seeds - 1)) + power_quantile) * self.deviation * math.sqrt(2 / seeds)


def bootstrap_interval(value: float, resampled: Sequence[float], sources: int) -> Interval | None:
    """Return the interval from a bootstrap's spread. Student's t widens it where there are few sources to draw from."""
    if sources < 2 or len(resampled) < 2:
        return None
    half_width = student_t(sources - 1) * statistics.stdev(resampled) * math.sqrt(sources / (sources - 1))
    return value - half_width, value + half_width


def pooled_half_width(scores: Sequence[Sequence[float]]) -> float:
    """Return the half-width of intervals that cover all the models' means at once. The models share their seeds."""
    models, seeds = len(scores), len(scores[0])
    variance = statistics.fmean(map(statistics.variance, scores))
    # A seed moves all models alike, which lowers the degrees of freedom (Satterthwaite's approximation).
    shared = statistics.variance(map(statistics.fmean, zip(*scores, strict=True)))
    spread = shared**2 + (variance - shared) ** 2 / max(1, models - 1)
    return student_t((seeds - 1) * variance**2 / spread, models) * math.sqrt(variance / seeds) if variance else 0.0
