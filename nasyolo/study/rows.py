"""The trainings of one architecture on several seeds, as a row of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        scores = {t.seed: every_score(t.metrics or {}).get(metric) for t in self.trials if t.state != "failed"}
        return {seed: score for seed, score in scores.items() if score is not None}

    def estimate(self, metric: str) -> Estimate | None:
        values = list(self.by_seed(metric).values())
        return Estimate(values) if values else None

    def gain_over(self, baseline: Row, metric: str) -> Estimate | None:
        """On the seeds that both rows have finished."""
        own, theirs = self.by_seed(metric), baseline.by_seed(metric)
        differences = [own[seed] - theirs[seed] for seed in own if seed in theirs]
        return Estimate(differences) if differences else None


def gather_rows(trials: Sequence[Trial]) -> list[Row]:
    grouped: dict[Architecture, list[Trial]] = {}
    for trial in trials:
        grouped.setdefault(trial.architecture, []).append(trial)
    return [Row(n, own[0].architecture, own[0].variant, own[0].cost, own) for n, own in enumerate(grouped.values())]
