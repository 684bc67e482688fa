"""What the fresh seeds show: each finalist's verdict against stock, and which model is best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from nasyolo.cost import TIE
from nasyolo.study.intervals import Estimate, Interval, Paired
from nasyolo.study.records import Trial
from nasyolo.study.rows import Row

LEAST_SEEDS = 2
# The loss, in points, that still counts as no worse.
MARGIN = 1.0

Verdict = Literal["better", "no_worse", "unclear", "worse"]


def verdict_of(interval: Interval) -> Verdict:
    low, high = interval
    return "better" if low > 0 else "no_worse" if low > -MARGIN else "worse" if high < 0 else "unclear"


def is_faster(latency_ms: float, than_ms: float) -> bool:
    return latency_ms <= than_ms * (1 - TIE)


@dataclass(frozen=True)
class Confirmation:
    rows: dict[int, Row]  # by trial number, each holding the runs on the seeds that all have finished
    metric: str
    budget_ms: float

    @classmethod
    def of(cls, trials: Sequence[Trial], epochs: int, metric: str, budget_ms: float) -> "Confirmation":
        """Empty until the seeds can tell something."""
        runs = {t.number: [run for run in t.runs if run.epochs == epochs] for t in trials if t.finalist}
        # Judging a model by the seeds on which it did not fail would flatter it.
        sound = {n: own for n, own in runs.items() if len(own) >= LEAST_SEEDS and not any(run.error for run in own)}
        stock = {n for n in runs if trials[n].architecture.is_stock and trials[n].cost.latency_ms <= budget_ms}
        seeds = set.intersection(*({run.seed for run in own} for own in sound.values())) if sound else set()
        if len(seeds) < LEAST_SEEDS or not stock <= sound.keys():
            return cls({}, metric, budget_ms)

        def row(trial: Trial) -> Row:
            shared = sorted((run for run in sound[trial.number] if run.seed in seeds), key=lambda run: run.seed)
            return replace(Row.of(trial), trials=[replace(trial, state="complete", **vars(run)) for run in shared])

        return cls({number: row(trials[number]) for number in sound}, metric, budget_ms)

    def estimate(self, number: int) -> Estimate:
        return Estimate(list(self.rows[number].by_seed(self.metric).values()))

    @cached_property
    def within_budget(self) -> list[Row]:
        """The highest score first."""
        fitting = (row for row in self.rows.values() if row.cost.latency_ms <= self.budget_ms)
        return sorted(fitting, key=lambda row: (-self.estimate(row.number).mean, row.cost.latency_ms))

    @cached_property
    def baseline(self) -> Row | None:
        return next((row for row in self.within_budget if row.architecture.is_stock), None)

    @cached_property
    def paired(self) -> Paired | None:
        if self.baseline is None or len(self.rows) < 2:
            return None
        return Paired({number: self.estimate(number).values for number in self.rows}, self.baseline.number)

    def verdict(self, number: int) -> Verdict | None:
        if self.paired is None or number not in self.rows or self.rows[number].architecture.is_stock:
            return None
        return verdict_of(self.paired.interval(number))

    @cached_property
    def best(self) -> Row | None:
        if (stock := self.baseline) is None:
            return next(iter(self.within_budget), None)
        if better := [row for row in self.within_budget if self.verdict(row.number) == "better"]:
            return better[0]
        faster = [row for row in self._faster() if self.verdict(row.number) == "no_worse"]
        return min(faster, key=lambda row: row.cost.latency_ms, default=stock)

    @cached_property
    def promising(self) -> dict[int, int | None]:
        """The undecided finalists that would beat the best if their means held, and the seeds needed to tell."""
        if self.paired is None or self.best is None:
            return {}
        won_on_score, needs = self.verdict(self.best.number) == "better", {}
        for row in self.within_budget:
            verdict, gain = self.verdict(row.number), self.paired.difference(row.number)
            if verdict not in ("unclear", "no_worse") or row is self.best:
                continue
            quicker = row in self._faster() and row.cost.latency_ms < self.best.cost.latency_ms
            if not won_on_score and quicker and gain > -MARGIN:
                needs[row.number] = self.paired.seeds_to_show(gain + MARGIN)
            elif gain > max(0, self.paired.difference(self.best.number)):
                needs[row.number] = self.paired.seeds_to_show(gain)
        return needs

    def above(self, score: float) -> list[Row]:
        """Those within the budget that are shown to outscore one given model, allowing for how many tried."""
        intervals = ((row, self.estimate(row.number).interval_among(len(self.rows))) for row in self.within_budget)
        return [row for row, interval in intervals if interval and interval[0] > score]

    def _faster(self) -> list[Row]:
        stock = self.baseline
        return [row for row in self.within_budget if stock and is_faster(row.cost.latency_ms, stock.cost.latency_ms)]
