"""A row of a report holds one architecture and its trainings on several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nasyolo.inference.metrics import every_score
from nasyolo.latency import Cost
from nasyolo.space import Architecture
from nasyolo.study.intervals import Estimate
from nasyolo.study.records import Trial


@dataclass(frozen=True)
class Row:
    number: int
    architecture: Architecture
    variant: str | None
    cost: Cost
    trials: Sequence[Trial]

    @classmethod
    def of(cls, trial: Trial) -> Row:
        return cls(trial.number, trial.architecture, trial.variant, trial.cost, [trial])

    @property
    def is_stock(self) -> bool:
        return self.trials[0].is_stock

    def by_seed(self, metric: str) -> dict[int, float]:
        scores = {trial.seed: every_score(trial.metrics or {}) for trial in self.trials if trial.state != "failed"}
        return {seed: metrics[metric] for seed, metrics in scores.items() if metric in metrics}

    def estimate(self, metric: str) -> Estimate | None:
        values = list(self.by_seed(metric).values())
        return Estimate(values) if values else None

    def gain_over(self, baseline: Row, metric: str) -> Estimate | None:
        """Return the paired difference from the baseline, on the seeds that both rows have finished."""
        scores, reference = self.by_seed(metric), baseline.by_seed(metric)
        differences = [scores[seed] - reference[seed] for seed in scores if seed in reference]
        return Estimate(differences) if differences else None


def gather_rows(trials: Sequence[Trial]) -> list[Row]:
    grouped: dict[Architecture, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.architecture, []).append(trial)
    return [replace(Row.of(group[0]), number=number, trials=group) for number, group in enumerate(grouped.values())]
