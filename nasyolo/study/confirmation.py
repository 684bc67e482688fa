"""Gives every finalist a verdict against stock from its fresh seeds, and picks the best model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from nasyolo.study.intervals import Estimate, Interval, Paired, pooled_half_width
from nasyolo.study.records import Finals, Settings, Trial
from nasyolo.study.rows import Row

MIN_SEEDS = 2

Verdict = Literal["better", "no_worse", "unclear", "worse"]
ACCEPTED = ("better", "no_worse")


class Prospect(NamedTuple):
    verdict: Verdict
    seeds: int | None  # needed to confirm that verdict


def verdict_of(interval: Interval, margin: float) -> Verdict:
    low, high = interval
    return "better" if low > 0 else "no_worse" if low > -margin else "worse" if high < 0 else "unclear"


@dataclass(frozen=True)
class Confirmation:
    rows: dict[int, Row]  # by trial number, all with runs on the same seeds
    metric: str
    budget_ms: float
    margin: float
    seeks_speed: bool

    @classmethod
    def of(cls, trials: Sequence[Trial], finals: Finals, settings: Settings) -> Confirmation:
        def row(trial: Trial) -> Row:
            runs = {run.seed: vars(run) for run in trial.runs if run.epochs == finals.epochs}
            trainings = [replace(trial, state="complete", **runs[seed]) for seed in finals.seeds]
            return replace(Row.of(trial), trials=trainings)

        rows = {number: row(trials[number]) for number in finals.members}
        return cls(rows, settings.metric, settings.budget_ms or math.inf, settings.max_drop, settings.seeks_speed)

    def estimate(self, number: int) -> Estimate:
        return Estimate(list(self.rows[number].by_seed(self.metric).values()))

    @cached_property
    def within_budget(self) -> list[Row]:
        """Return the rows within the budget, with the highest score first."""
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
        """Return the verdict against the baseline. Other stock models get one too: a smaller one may be no worse."""
        if self.paired is None or number not in self.rows or number == self.paired.control:
            return None
        return verdict_of(self.paired.interval(number), self.margin)

    @cached_property
    def best(self) -> Row | None:
        if (stock := self.baseline) is None:
            return next(iter(self.within_budget), None)
        better = [row for row in self.within_budget if self.verdict(row.number) == "better"]
        if better and not self.seeks_speed:
            return next(row for row in better if not any(self._wins_by_recipe(row, other) for other in better))
        no_worse = [row for row in self.within_budget if self.verdict(row.number) in ACCEPTED]
        faster = [row for row in no_worse if row.cost.is_faster_than(stock.cost)]
        return min(faster, key=lambda row: row.cost.latency_ms, default=stock)

    @cached_property
    def promising(self) -> dict[int, Prospect]:
        """Return the undecided finalists that would become best if more seeds gave the same means."""
        if self.paired is None or self.best is None or self.baseline is None:
            return {}
        won_on_score, prospects = self.verdict(self.best.number) == "better" and not self.seeks_speed, {}
        for row in self.within_budget:
            verdict, gain = self.verdict(row.number), self.paired.difference(row.number)
            if verdict not in ("unclear", "no_worse") or row is self.best:
                continue
            is_faster = row.cost.is_faster_than(self.baseline.cost) and row.cost.latency_ms < self.best.cost.latency_ms
            if not won_on_score and is_faster and gain > -self.margin:
                prospects[row.number] = Prospect("no_worse", self.paired.seeds_to_detect(gain + self.margin))
            elif not self.seeks_speed and gain > max(0, self.paired.difference(self.best.number)):
                prospects[row.number] = Prospect("better", self.paired.seeds_to_detect(gain))
        return prospects

    @cached_property
    def half_width(self) -> float:
        """That of intervals which cover the means of all rows at once."""
        return pooled_half_width([self.estimate(number).values for number in self.rows])

    def above(self, score: float) -> list[int]:
        """Return the numbers of the trials within the budget whose whole interval lies above this score."""
        return [row.number for row in self.within_budget if self.estimate(row.number).mean - self.half_width > score]

    def _wins_by_recipe(self, row: Row, plain: Row) -> bool:
        """Return whether `row` fails to beat `plain`, where that is the unchanged network with the same recipe."""
        if row.architecture.is_stock or plain.architecture != row.architecture.stock() or self.paired is None:
            return False
        verdict = verdict_of(replace(self.paired, control=plain.number).interval(row.number), self.margin)
        return verdict != "better" and not (verdict == "no_worse" and row.cost.is_faster_than(plain.cost))
