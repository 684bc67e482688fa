"""Runs a search in waves: time a batch of candidates while nothing trains, then train those that fit."""

import math
from collections.abc import Sequence
from functools import cached_property

from nasyolo.errors import InputError, RunError
from nasyolo.observer import duration
from nasyolo.search.proposer import RANDOM_TRIALS, Proposal, Proposer
from nasyolo.search.runner import Runner
from nasyolo.search.search_plan import SearchPlan
from nasyolo.space import Architecture
from nasyolo.space.words import headline
from nasyolo.study import Trial

# Give up on a space once this many candidates in a row have missed the budget.
MOST_MISSES = 60


class Search(Runner):
    plan: SearchPlan

    @cached_property
    def proposer(self) -> Proposer:
        return Proposer(self.plan.space, self.plan.open_forms, self.plan.inputs.seed)

    def run(self) -> None:
        self._add_baselines()
        more = True
        while self.time_left() > 0:
            more = more and self._fill_wave()
            if not (wave := self.ledger.study.in_state("pending")):
                break
            self.train(self._in_order(wave))
        study = self.ledger.study
        if self.time_left() <= 0 or (more and self._candidates() < self.plan.trials):
            self.observer.notice("The time is up. The same command goes on from here.")
        if study.best is None:
            if failed := study.in_state("failed"):
                raise RunError(f"No training within the budget succeeded: {failed[0].error}")
            raise InputError(
                f"No training finished within --time; one takes about {duration(self.plan.typical_seconds)}. "
                "Allow more time, or lower --proxy-epochs."
            )

    def name(self, trial: Trial) -> str:
        return f"trial {trial.number}: {headline(trial.architecture)}"

    def tally(self) -> str:
        pending = sum(not trial.architecture.is_stock for trial in self.ledger.study.in_state("pending"))
        total = "" if math.isinf(self.plan.trials) else f"/{self.plan.trials}"
        return f"{self._candidates() - pending}{total} candidates done"

    def trials_to_come(self) -> float:
        return max(0, self.plan.trials - self._candidates())

    def _in_order(self, wave: list[Trial]) -> list[Trial]:
        """Slowest stock model first, each followed by its candidates, so that a search cut short can compare."""
        stock_ms = {
            (each.model, each.imgsz): cost.latency_ms for each, cost in self.ledger.study.survey if each.is_stock
        }

        def place(trial: Trial) -> tuple[float, bool, float]:
            each = trial.architecture
            return -stock_ms[each.model, each.imgsz], not each.is_stock, -self.expected(trial)

        return sorted(wave, key=place)

    def _candidates(self) -> int:
        return sum(t.state != "over_budget" and not t.architecture.is_stock for t in self.ledger.study.trials)

    def _add_baselines(self) -> None:
        """Each model's slowest form that fits is trained, and its first that does not is recorded."""
        study, plan = self.ledger.study, self.plan
        for model in plan.space.models:
            timed = [(form, cost) for form, cost in study.survey if form.model == model and form.is_stock]
            for fitting in (True, False):
                nearest = next((form for form, cost in timed if study.fits(cost) == fitting), None)
                for form in plan.space.stock_forms():
                    if nearest and form.deployed_identity == nearest.deployed_identity:
                        self._add_stock(form)

    def _add_stock(self, form: Architecture) -> None:
        study, plan = self.ledger.study, self.plan
        if all(trial.architecture != form for trial in study.trials):
            [cost] = plan.meter.measure([form], plan.reference)
            # The reference fits the budget unless no stock model does, and then it is the fastest.
            is_reference = form.deployed_identity == plan.reference.deployed_identity
            self.ledger.add(self.proposer.stock(form), cost, to_train=study.fits(cost) or is_reference)

    def _wave_room(self) -> int:
        """How many more candidates this wave takes."""
        plan, pending = self.plan, len(self.ledger.study.in_state("pending"))
        # TPE needs results to learn from, so the random start goes in one wave, and later waves are short.
        size = 2 * plan.workers if self.ledger.study.in_state("complete") else RANDOM_TRIALS
        rounds = min(math.ceil(size / plan.workers), max(0.0, self.time_left() / plan.typical_seconds))
        room = int(rounds) * plan.workers - pending
        wanted = plan.trials - self._candidates()
        # A last wave too small to occupy the workers is better joined to this one.
        return int(wanted if wanted - room < plan.workers and math.isinf(self.time_left()) else min(room, wanted))

    def _fill_wave(self) -> bool:
        """False once the space has nothing more to offer."""
        misses = 0
        while (room := self._wave_room()) > 0:
            self.report("timing candidates")
            seen = {trial.architecture.identity for trial in self.ledger.study.trials}
            proposals = self.proposer.propose(room, self.ledger.history, seen)
            if not proposals:
                self.observer.notice("The space has no further candidate that could fit the budget.")
                return False
            misses = 0 if self._admit(proposals) else misses + len(proposals)
            if misses >= MOST_MISSES:
                self.observer.notice(f"The last {misses} candidates all missed the budget, so no more are tried.")
                return False
        return True

    def _admit(self, proposals: Sequence[Proposal]) -> bool:
        costs = self.plan.meter.measure([proposal.architecture for proposal in proposals], self.plan.reference)
        for proposal, cost in zip(proposals, costs, strict=True):
            fits = self.ledger.study.fits(cost)
            if fits or proposal.architecture.is_stock:
                self._add_stock(proposal.architecture.stock())
            if not proposal.architecture.is_stock:
                trial = self.ledger.add(proposal, cost, to_train=fits)
                if not fits:
                    self.announce(trial, "over the budget, not trained")
        return any(map(self.ledger.study.fits, costs))
