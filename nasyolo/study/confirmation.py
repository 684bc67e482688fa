"""What the fresh seeds show: each finalist's verdict against stock, and which model is best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from nasyolo.study.intervals import Estimate, Interval, Paired, pooled_reach
from nasyolo.study.records import Finals, Trial
from nasyolo.study.rows import Row

LEAST_SEEDS = 2
# The loss, in points, that still counts as no worse.
MARGIN = 1.0

Verdict = Literal["better", "no_worse", "unclear", "worse"]


class Hope(NamedTuple):
    verdict: Verdict
    seeds: int | None  # that it would take to tell


def verdict_of(interval: Interval) -> Verdict:
    low, high = interval
    return "better" if low > 0 else "no_worse" if low > -MARGIN else "worse" if high < 0 else "unclear"


@dataclass(frozen=True)
class Confirmation:
    rows: dict[int, Row]  # by trial number, each holding its runs on the same seeds
    metric: str
    budget_ms: float

    @classmethod
    def of(cls, trials: Sequence[Trial], finals: Finals, metric: str, budget_ms: float) -> Confirmation:
        def row(trial: Trial) -> Row:
            runs = {run.seed: vars(run) for run in trial.runs if run.epochs == finals.epochs}
            return replace(Row.of(trial), trials=[replace(trial, state="complete", **runs[s]) for s in finals.seeds])

        return cls({number: row(trials[number]) for number in finals.members}, metric, budget_ms)

    def estimate(self, number: int) -> Estimate:
        return Estimate(list(self.rows[number].by_seed(self.metric).values()))

    @cached_property
    def within_budget(self) -> list[Row]:
        """The highest score first."""
        fitting = (row for row in self.rows.values() if row.cost.latency_ms <= self.budget_ms)
        return sorted(fitting, key=lambda row: (-self.estimate(row.number).mean, row.cost.latency_ms))

    @cached_property
    def baseline(self) -> Row | None:
        return next((row for row in self.within_budget if row.is_stock), None)

    @cached_property
    def paired(self) -> Paired | None:
        if self.baseline is None or len(self.rows) < 2:
            return None
        return Paired({number: self.estimate(number).values for number in self.rows}, self.baseline.number)

    def verdict(self, number: int) -> Verdict | None:
        """Other stock models get one too: a smaller size may be no worse, with no block at all."""
        if self.paired is None or number not in self.rows or number == self.paired.control:
            return None
        return verdict_of(self.paired.interval(number))

    @cached_property
    def best(self) -> Row | None:
        if (stock := self.baseline) is None:
            return next(iter(self.within_budget), None)
        if better := [row for row in self.within_budget if self.verdict(row.number) == "better"]:
            return next(row for row in better if not any(self._owes_to_its_recipe(row, other) for other in better))
        faster = [row for row in self._faster() if self.verdict(row.number) == "no_worse"]
        return min(faster, key=lambda row: row.cost.latency_ms, default=stock)

    @cached_property
    def promising(self) -> dict[int, Hope]:
        """The undecided finalists that would displace the best if their means held."""
        if self.paired is None or self.best is None:
            return {}
        won_on_score, hopes = self.verdict(self.best.number) == "better", {}
        for row in self.within_budget:
            verdict, gain = self.verdict(row.number), self.paired.difference(row.number)
            if verdict not in ("unclear", "no_worse") or row is self.best:
                continue
            quicker = row in self._faster() and row.cost.latency_ms < self.best.cost.latency_ms
            if not won_on_score and quicker and gain > -MARGIN:
                hopes[row.number] = Hope("no_worse", self.paired.seeds_to_show(gain + MARGIN))
            elif gain > max(0, self.paired.difference(self.best.number)):
                hopes[row.number] = Hope("better", self.paired.seeds_to_show(gain))
        return hopes

    def above(self, score: float) -> list[Row]:
        """Those within the budget that are shown to outscore one given model, allowing for how many tried."""
        if not self.rows:
            return []
        reach = pooled_reach([self.estimate(number).values for number in self.rows])
        return [row for row in self.within_budget if self.estimate(row.number).mean - reach > score]

    def _owes_to_its_recipe(self, row: Row, plain: Row) -> bool:
        """Whether a changed network fails to beat the unchanged one that has its recipe."""
        if row.architecture.is_stock or plain.architecture != row.architecture.stock() or self.paired is None:
            return False
        verdict = verdict_of(replace(self.paired, control=plain.number).interval(row.number))
        return verdict != "better" and not (verdict == "no_worse" and row.cost.is_faster_than(plain.cost))

    def _faster(self) -> list[Row]:
        stock = self.baseline
        return [row for row in self.within_budget if stock and row.cost.is_faster_than(stock.cost)]
