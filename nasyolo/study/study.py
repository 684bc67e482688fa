"""A study as an immutable value, with its Pareto front and its best trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nasyolo.inference.metrics import every_score, title
from nasyolo.latency import Cost
from nasyolo.space import Architecture, Recipe
from nasyolo.space.architecture import FIT, Prune
from nasyolo.study.confirmation import Confirmation, Verdict
from nasyolo.study.records import Finals, Run, Settings, Trial, UserModel
from nasyolo.study.rows import Row, gather_rows
from nasyolo.study.standings import Standing, choose
from nasyolo.training.length import Lengths
from nasyolo.utils.files import is_locked

# What each `basis` says of the best trial.
STANDINGS = {
    "better": "confirmed better than {baseline}",
    "no_worse": "confirmed no worse than {baseline}, and faster",
    "nearest": "the nearest to your model within the budget",
    "stock": "stock, which no finalist was shown to beat",
    "no_stock": "the top score within the budget, with no stock model to compare",
    "unconfirmed": "the top score within the budget, not confirmed",
}

STATUSES = {"running": "is still running", "interrupted": "was stopped before its end"}

# What `prune: fit` keeps of a network that fits the budget as it is.
FITTING_SHARE = 0.8
# The most that fine-tuning is taken to add to a user's model at a smaller input. Short trainings added under 1 point.
FINE_TUNING_GAIN = 3.0

BaselineCosts = Sequence[tuple[Architecture, Cost]]


def prune_limit_ms(prune: Prune, unpruned_ms: float, budget_ms: float) -> float:
    if prune == FIT:
        return budget_ms if unpruned_ms > budget_ms else FITTING_SHARE * unpruned_ms
    return prune * unpruned_ms


def _count_candidates(trials: Sequence[Trial]) -> int:
    """Stock models do not count, and the branches of one pruning run count once."""
    return len({t.architecture.unpruned() if t.prune else t.number for t in trials if not t.architecture.is_stock})


@dataclass(frozen=True)
class Study:
    folder: Path
    settings: Settings
    baseline_costs: BaselineCosts  # timed before any training; the first is the reference of all later timings
    trials: Sequence[Trial] = ()
    finals: Finals = field(default_factory=Finals)
    user_models: Sequence[UserModel] = ()
    unfinished: bool = False  # a command has begun on it and has not reached its end
    searched_ms: float | None = None  # the stored budget, when this is a view under a tighter one

    def with_trial(self, number: int, **changes: Any) -> Study:
        trials = list(self.trials)
        trials[number] = replace(trials[number], **changes)
        return replace(self, trials=trials)

    def with_finals(self, **changes: Any) -> Study:
        return replace(self, finals=replace(self.finals, **changes))

    @property
    def reference(self) -> Architecture:
        """The model that runs beside every other timing, to cancel the machine's drift."""
        return self.baseline_costs[0][0]

    @property
    def reference_cost(self) -> Cost:
        return self.baseline_costs[0][1]

    @property
    def costs(self) -> BaselineCosts:
        """Every architecture that has been timed, with its cost."""
        timed = ((t.architecture.unpruned() if t.architecture.prune else t.architecture, t.cost) for t in self.trials)
        return [*self.baseline_costs, *timed]

    @property
    def budget_ms(self) -> float:
        return self.settings.budget_ms or math.inf

    @property
    def metric_title(self) -> str:
        return title(self.settings.metric)

    @property
    def lengths(self) -> Lengths | None:
        """None for a study that is too old to know the size of its dataset."""
        settings = self.settings
        if not (images := settings.images):
            return None
        return Lengths(images, settings.proxy_images or images, settings.demo, settings.epochs, settings.batch)

    @property
    def is_outdated(self) -> bool:
        """Whether it trained blocks too slowly, or stock without the others' teacher, as releases before 0.8 did."""
        forms = [trial.architecture for trial in self.trials]
        had_slow_blocks = not self.settings.names_starts and any(f.attention and f.start != "published" for f in forms)
        had_teacher = bool(self.user_models) and any(form.is_pruned for form in forms)
        return had_slow_blocks or (had_teacher and not self.settings.distils)

    def has_time_for_blocks(self, recipe: Recipe) -> bool:
        """Return whether a complete trial is long enough for a block to show a gain."""
        if not (lengths := self.lengths):
            return False
        return (self.settings.proxy_epochs or lengths.proxy_epochs(recipe)) >= lengths.block_epochs(recipe)

    def could_show_blocks(self, trial: Trial) -> bool:
        """Return whether the trial's attention trained for long enough to show a gain."""
        lengths = self.lengths
        needed = lengths.block_epochs(trial.architecture.recipe) if lengths else math.inf
        return trial.is_scored and trial.trains_blocks_throughout and trial.epochs >= needed

    @cached_property
    def status(self) -> str:
        if not self.unfinished:
            return "finished"
        return "running" if is_locked(self.folder) else "interrupted"

    def in_state(self, *states: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.state in states]

    @cached_property
    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.is_scored]

    @cached_property
    def fitting(self) -> list[Trial]:
        """The scored trials within the budget."""
        return [trial for trial in self.scored if self.fits(trial.cost)]

    @cached_property
    def first_scores(self) -> dict[int, float]:
        """The score at the first rung, by trial number. A trial that failed later keeps its score."""
        return {t.number: self.score_of(t.screening or t) for t in self.trials if t.screening or t.is_scored}

    @property
    def pending_candidates(self) -> int:
        return _count_candidates(self.in_state("pending"))

    @cached_property
    def candidates(self) -> int:
        """The number of trials that count towards `--trials`."""
        return _count_candidates([trial for trial in self.trials if trial.state != "over_budget"])

    def limit_ms(self, prune: Prune, unpruned_ms: float) -> float:
        return prune_limit_ms(prune, unpruned_ms, self.budget_ms)

    def expected_ms(self, trial: Trial) -> float:
        """Return the trial's latency, or the limit that it is yet to be pruned to."""
        prune, ms = trial.architecture.prune, trial.cost.latency_ms
        return self.limit_ms(prune, ms) if prune else ms

    def fits(self, cost: Cost) -> bool:
        return cost.is_within(self.budget_ms, self.settings.max_size_mb)

    def score_of(self, training: Trial | Run | UserModel) -> float:
        """Return the study's metric for one training. For a trial, that is its last rung in the search."""
        return every_score(training.metrics or {})[self.settings.metric]

    def score(self, model: Trial | UserModel) -> float:
        """Return the reported score. For a confirmed trial, that is the mean of its fresh seeds."""
        if isinstance(model, Trial) and self.is_confirmed(model):
            return self.confirmation.estimate(model.number).mean
        return self.score_of(model)

    def comparable_scores(self, trials: Sequence[Trial]) -> dict[int, float]:
        """Return these trials' scores by number, at the highest rung that all of them reached."""
        early = any(trial.state == "stopped" for trial in trials)
        return {t.number: self.first_scores[t.number] if early else self.score_of(t) for t in trials}

    def row(self, trial: Trial) -> Row:
        """Return the trainings behind the trial's reported score."""
        return self.confirmation.rows.get(trial.number) or Row.of(trial)

    def is_confirmed(self, trial: Trial) -> bool:
        return trial.number in self.confirmation.rows

    @cached_property
    def confirmation(self) -> Confirmation:
        return Confirmation.of(self.trials, self.finals, self.settings)

    @property
    def is_ablation(self) -> bool:
        return self.settings.budget_ms is None

    @cached_property
    def rows(self) -> list[Row]:
        """An ablation's rows. A search has none."""
        return gather_rows(self.trials) if self.is_ablation else []

    @property
    def baseline_row(self) -> Row | None:
        return next((row for row in self.rows if row.number == self.settings.baseline), None)

    @cached_property
    def compared(self) -> list[Trial]:
        """The fully trained trials. If the search stopped before there were any, the screened ones."""
        finished = [trial for trial in self.scored if trial.state == "complete" or self.is_confirmed(trial)]
        return finished if any(self.fits(trial.cost) for trial in finished) else self.scored

    @cached_property
    def front(self) -> list[Trial]:
        """The Pareto front within the budget, fastest first. Stock wins an exact tie."""
        eligible = [trial for trial in self.compared if self.fits(trial.cost) and not self.is_ablation]
        front: list[Trial] = []
        for trial in sorted(eligible, key=lambda t: (t.cost.latency_ms, -self.score(t), not t.is_stock)):
            if not front or self.score(trial) > self.score(front[-1]):
                front.append(trial)
        return front

    @cached_property
    def yours(self) -> UserModel | None:
        return next((model for model in self.user_models if model.is_baseline), None)

    def is_outclassed(self, form: Architecture) -> bool:
        """Return whether this is stock at a size where the user's weights lose more than fine-tuning wins back."""
        if not (self.yours and form.is_stock) or self.settings.blocks:  # a block needs its control
            return False
        least = self.score(self.yours) - self.settings.max_drop - FINE_TUNING_GAIN
        return any(
            row.architecture.is_stock
            and (row.architecture.model, row.architecture.precision) == (form.model, form.precision)
            and row.architecture.imgsz.pixels >= form.imgsz.pixels
            and self.score(row) < least
            for row in self.user_models
        )

    def standing(self, model: Trial | UserModel) -> Standing:
        """Judge a scored model against the user's own."""
        assert self.yours
        is_confirmed = isinstance(model, Trial) and self.is_confirmed(model)
        difference, half_width = (
            self.score(model) - self.score(self.yours),
            self.confirmation.half_width if is_confirmed else None,
        )
        return Standing.of(model, self.yours, difference, half_width, self.settings.max_drop)

    def verdict(self, trial: Trial) -> Verdict | None:
        """Return the verdict against the user's model, or else against stock."""
        if self.yours and self.is_confirmed(trial):
            return self.standing(trial).verdict
        return self.confirmation.verdict(trial.number)

    @cached_property
    def answer(self) -> Standing | None:
        """What `train best` delivers for a user's model: a trial, or that model at another size or precision."""
        return self._choose([model for model in self.user_models if model is not self.yours and self.fits(model.cost)])

    @cached_property
    def best(self) -> Trial | None:
        """The best trial."""
        standing = self._choose([])
        return standing.model if standing and isinstance(standing.model, Trial) else self._best_against_stock

    def _choose(self, others: Sequence[UserModel]) -> Standing | None:
        if not self.yours:
            return None
        models: list[Trial | UserModel] = [self.trials[row.number] for row in self.confirmation.within_budget]
        standings = [self.standing(model) for model in (*(models or self.front), *others)]
        return choose(standings, self._best_against_stock, seeks_speed=self.settings.seeks_speed)

    @property
    def _best_against_stock(self) -> Trial | None:
        if confirmed := self.confirmation.best:
            return self.trials[confirmed.number]
        return self.front[-1] if self.front else None

    @property
    def untrained_stock(self) -> list[Architecture]:
        """Stock models that fit the budget and were never trained. They might beat the best."""
        tried = {
            t.architecture.deployed_identity
            for t in (*self.scored, *self.in_state("failed"))
            if t.architecture.is_stock
        }
        fitting = (form for form, cost in self.baseline_costs if form.is_stock and self.fits(cost))
        return [form for form in fitting if form.deployed_identity not in tried and not self.is_outclassed(form)]

    @property
    def basis(self) -> str:
        """Why the best trial is best."""
        confirmation = self.confirmation
        if self.yours and self.best and self.is_confirmed(self.best):
            return str(standing.verdict) if (standing := self.standing(self.best)).is_win else "nearest"
        if confirmation.best and confirmation.baseline:
            return confirmation.verdict(confirmation.best.number) or "stock"
        no_stock = confirmation.best or (self.baseline and not self.fits(self.baseline.cost))
        return "no_stock" if no_stock else "unconfirmed"

    @cached_property
    def baseline(self) -> Trial | None:
        """The best stock model within the budget. If none fits, the one that was trained for reference."""
        if confirmed := self.confirmation.baseline:
            return self.trials[confirmed.number]
        stock = [trial for trial in self.scored if trial.is_stock]
        scores = self.comparable_scores(stock)
        return max(stock, key=lambda trial: (self.fits(trial.cost), scores[trial.number]), default=None)
