"""Estimates how long trainings and the parts of a search take. Nothing here reads the clock."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nasyolo.executors.base import Capacity
from nasyolo.latency import Cost
from nasyolo.search.finalists import choose_finalists
from nasyolo.search.plan import ConfirmationPlan, SearchPlan
from nasyolo.search.rungs import PROMOTED_SHARE, RESHAPED_CREDIT, Rungs
from nasyolo.study import Study

# Building and loading a network, and scoring an image relative to training on one.
BUILD_SECONDS, SCORING_SHARE = 0.3, 0.7
QUANTISING_SECONDS = 4
# Sampling, exporting and timing, for each candidate that is trained or timed again.
TIMING_SECONDS = 2
# A typical pruning run: its branches, the timings that each needs to find its table, and its latency before over after.
BRANCHES, BRANCH_TIMINGS, PRUNED_FROM = 2, 2, 1.7
# Inferences of a finalist and of the reference beside it, when it is timed again.
RETIMING_CALLS = 330
# The share of the time that confirmation usually gets at most, and the share that it gets if it must.
CONFIRMING_SHARE, MAX_CONFIRMING_SHARE = 0.6, 0.85


def training_ms(cost: Cost) -> float:
    """Return the latency that training time follows. Pruning saves less in training, and int8 nothing."""
    return cost.deployment_gain * (cost.latency_ms + (cost.unpruned_ms or cost.latency_ms)) / 2


@dataclass(frozen=True)
class TimeModel:
    """Assumes that training time grows in proportion to latency, and that all workers are busy."""

    capacity: Capacity
    epoch_seconds: float  # for each millisecond of latency
    scoring_seconds: float  # likewise
    fixed_seconds: float

    def training_seconds(self, cost: Cost, epochs: float) -> float:
        training = epochs * self.epoch_seconds * training_ms(cost)
        return self.fixed_seconds + training + self.scoring_seconds * cost.latency_ms

    def wall_seconds(self, trainings: Sequence[float]) -> float:
        """Return the time for trainings of these lengths, spread over the workers."""
        if not trainings:
            return 0
        return max(*trainings, math.ceil(len(trainings) / self.capacity.workers) * statistics.fmean(trainings))

    def phase_seconds(self, trainings: Sequence[float]) -> float:
        """Return the same for trainings that have the workers to themselves. A few then run faster than many."""
        return self.wall_seconds(trainings) / self.capacity.speedup(max(1, len(trainings)))


@dataclass(frozen=True)
class SearchTimes:
    plan: SearchPlan
    model: TimeModel
    typical: Cost  # stands for candidates that have not been sampled yet

    @classmethod
    def of(cls, plan: SearchPlan, model: TimeModel, reference: Cost) -> SearchTimes:
        unpruned_ms = PRUNED_FROM * reference.latency_ms if plan.prunes else None
        return cls(plan, model, replace(reference, unpruned_ms=unpruned_ms))

    def segment_seconds(self, cost: Cost) -> tuple[float, float, float]:
        """Return the times of a parent's training, a screening and a promotion."""
        rungs, epochs = Rungs(), self.plan.epochs(self.plan.stock[0])
        shares = rungs.inherited, rungs.screened + rungs.decay, 1 - rungs.inherited - rungs.screened
        parent, screening, promotion = (self.model.training_seconds(cost, share * epochs) for share in shares)
        return parent, screening, promotion

    @property
    def first_score_seconds(self) -> float:
        return sum(self.segment_seconds(self.typical)[:2])

    @cached_property
    def screening_seconds(self) -> float:
        parent, screening, _ = self.segment_seconds(self.typical)
        if self.plan.prunes:
            return parent + BRANCHES * (screening + parent / 2)
        # Most other shapes train part of the parent's share themselves, and those with P2 all of it.
        return screening + parent * (1 - RESHAPED_CREDIT / 2) * self.plan.changes_shape

    @cached_property
    def candidate_seconds(self) -> float:
        """The wall time that one more candidate adds, on average."""
        promotion = self.segment_seconds(self.typical)[2]
        trials, timings = (BRANCHES, BRANCH_TIMINGS) if self.plan.prunes else (1, 1)
        training = self.screening_seconds + trials * PROMOTED_SHARE * promotion
        return trials * timings * TIMING_SECONDS + training / self.model.capacity.workers

    def confirmation_seconds(self, confirmation: ConfirmationPlan, study: Study, *, typical: bool = False) -> float:
        """Return the time to confirm the finalists that the study would name now, or else typical ones."""
        finalists = min(confirmation.finalists, self.plan.max_candidates)
        chosen = [] if typical else choose_finalists(study, confirmation)
        costs = [trial.cost for trial in chosen]
        costs = costs or [self.typical] * int(finalists + min(confirmation.baselines, len(self.plan.stock)))
        trainings = [self.model.training_seconds(cost, confirmation.epochs) for cost in costs] * confirmation.seeds
        timed = [*costs, *(model.cost for model in study.user_models)]
        timing = sum(TIMING_SECONDS + RETIMING_CALLS * cost.latency_ms / 1000 for cost in timed)
        return self.model.phase_seconds(trainings) + timing

    def confirmation_within(self, seconds: float, study: Study, *, typical: bool = False) -> ConfirmationPlan:
        *ways, none = self.plan.confirmations()
        return next((way for way in ways if self.confirmation_seconds(way, study, typical=typical) < seconds), none)

    def reserve_confirmation(self, study: Study, time_left: float) -> ConfirmationPlan:
        """Choose the confirmation that the search keeps time for. The real pace may later allow more, or less."""
        time_left -= 0 if study.best else sum(self.segment_seconds(self.typical)) + self.candidate_seconds
        usual = self.confirmation_within(CONFIRMING_SHARE * time_left, study, typical=True)
        return usual if usual.seeds else self.confirmation_within(MAX_CONFIRMING_SHARE * time_left, study, typical=True)
