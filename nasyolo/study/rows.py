"""An ablation's trials, gathered into rows and compared seed by seed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from nasyolo.cost import Cost
from nasyolo.space import Architecture
from nasyolo.study.metric import every_score
from nasyolo.study.records import Trial

CONFIDENCE = 0.95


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
    def interval(self) -> tuple[float, float] | None:
        """Student's."""
        if self.deviation is None:
            return None
        from scipy.special import stdtrit  # slow to import, and most reports have no use for it

        seeds = len(self.values)
        reach = float(stdtrit(seeds - 1, (1 + CONFIDENCE) / 2)) * self.deviation / math.sqrt(seeds)
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class Row:
    number: int
    architecture: Architecture
    variant: str | None
    cost: Cost
    trials: Sequence[Trial]

    def by_seed(self, metric: str) -> dict[int, float]:
        scores = {trial.seed: every_score(trial.metrics or {}).get(metric) for trial in self.trials}
        return {seed: score for seed, score in scores.items() if score is not None}

    def estimate(self, metric: str) -> Estimate | None:
        values = list(self.by_seed(metric).values())
        return Estimate(values) if values else None

    def gain_over(self, baseline: "Row", metric: str) -> Estimate | None:
        """On the seeds that both rows have finished."""
        own, theirs = self.by_seed(metric), baseline.by_seed(metric)
        differences = [own[seed] - theirs[seed] for seed in own if seed in theirs]
        return Estimate(differences) if differences else None


def gather_rows(trials: Sequence[Trial]) -> list[Row]:
    grouped: dict[Architecture, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.architecture, []).append(trial)
    return [Row(n, own[0].architecture, own[0].variant, own[0].cost, own) for n, own in enumerate(grouped.values())]
