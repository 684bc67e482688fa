"""Runs a search: screens candidates in waves, trains the promising ones on, and confirms the finalists."""

import math
from collections.abc import Sequence
from functools import cached_property

from nasyolo.errors import InputError, RunError
from nasyolo.models.shape import STOCK
from nasyolo.observer import duration
from nasyolo.search.drawing import Proposal, as_stock
from nasyolo.search.finalists import Finalists
from nasyolo.search.legs import Legs, name_of
from nasyolo.search.proposer import Proposer
from nasyolo.search.runner import Runner, Task
from nasyolo.search.search_plan import SearchPlan
from nasyolo.search.yours import unscored_models
from nasyolo.space import Architecture
from nasyolo.study import Trial

OPENING_TRIALS = 8
# Give up on a space once this many candidates in a row have missed the budget.
MOST_MISSES = 60
# On the time that is set aside for later phases.
SAFETY, MOST_SLOWDOWN = 1.1, 1.3


class Search(Runner):
    plan: SearchPlan
    _phase = "screening"

    @cached_property
    def proposer(self) -> Proposer:
        return Proposer(self.plan.space, self.plan.open_forms, self.plan.options.sampler)

    @cached_property
    def legs(self) -> Legs:
        return Legs(self.plan, self.ledger)

    def run(self) -> None:
        finalists = Finalists(self.plan, self.ledger)
        # What an earlier run left of its confirmation goes before any new candidate.
        begun = any(trial.runs for trial in self.ledger.study.trials)
        left_over = finalists.missing_runs(self.plan.confirming_within(math.inf)) if begun else []
        self._enter("confirming", left_over)
        self._enter("screening", unscored_models(self.plan, self.ledger, self.observer))
        cut_short = self._screen()
        cut_short |= self._promote()
        confirming = self.plan.confirming_within(self.time_left() / self.slowdown)
        self.report("timing the finalists")
        finalists.settle(confirming, self.time_left)
        self._require_a_score()
        tried = {task.name for task in left_over}
        self._enter("confirming", [task for task in finalists.missing_runs(confirming) if task.name not in tried])
        if cut_short or self.time_left() <= 0:
            self.observer.notice("The time is up. The same command goes on from here.")

    def tally(self) -> str:
        total = "" if math.isinf(self.plan.trials) else f"/{self.plan.most_candidates}"
        return f"{self._candidates() - self._pending_candidates()}{total} candidates"

    def seconds_to_come(self) -> float:
        if self._phase != "screening":
            return self._confirming_seconds() if self._phase == "finishing" else 0
        wanted = max(0, self.plan.most_candidates - self._candidates())
        return wanted * self.slowdown * self.plan.candidate_seconds + self._closing_seconds()

    def _enter(self, phase: str, tasks: Sequence[Task]) -> None:
        self._phase = phase
        spared = {"screening": self._closing_seconds, "finishing": self._confirming_seconds}
        self.train(tasks, phase, sparing=lambda: SAFETY * spared[phase]() if phase in spared else 0)

    def _screen(self) -> bool:
        """True if the time ended it."""
        self._add_baselines()
        more = True
        while self.time_left() > 0:
            more = more and self._fill_wave()
            if not (wave := self._in_order(self.ledger.study.in_state("pending"))):
                return more and self._candidates() < self.plan.trials
            self._enter("screening", self.legs.parents(wave))
            self._enter("screening", [self.legs.screening(trial) for trial in wave if self.legs.can_start(trial)])
            self.legs.remove_checkpoints(keep_promising=True)
            if self.ledger.study.in_state("pending"):
                break
        return True

    def _promote(self) -> bool:
        """True if the time ended it."""
        # A failure frees a place for the next in line.
        while trials := self.legs.to_finish():
            self._enter("finishing", self.legs.parents(trials))
            self._enter("finishing", [self.legs.finishing(trial) for trial in trials if self.legs.can_start(trial)])
            if any(self.ledger.study.trials[trial.number].state == "stopped" for trial in trials):
                return True
        self.legs.remove_checkpoints(keep_promising=False)
        return False

    def _require_a_score(self) -> None:
        if self.ledger.study.best is None:
            if any(trial.first_ms for trial in self.ledger.study.trials):
                raise InputError("Every trained model missed the budget when it was timed again. Raise --budget-ms.")
            if failed := self.ledger.study.in_state("failed"):
                raise RunError(f"No training within the budget succeeded: {failed[0].error}")
            raise InputError(
                f"No training finished within --time; the first takes about {duration(self.plan.first_seconds)}. "
                "Allow more time, or lower --proxy-epochs."
            )

    def _confirming_seconds(self) -> float:
        # If trainings prove much slower than planned, a smaller confirmation must leave the search some time.
        return min(self.slowdown, MOST_SLOWDOWN) * self.plan.confirming_seconds(self.plan.confirming)

    def _closing_seconds(self) -> float:
        """What the search would still need if it screened no more."""
        finishing = [self.plan.leg_seconds(trial.cost)[2] for trial in self.legs.to_finish()]
        return self.slowdown * self.plan.wall_seconds(finishing) + self._confirming_seconds()

    def _in_order(self, wave: list[Trial]) -> list[Trial]:
        """Slowest stock model first, each followed by its candidates, so that a search cut short can compare.

        Other shapes are compared with the slowest.
        """

        def place(trial: Trial) -> tuple[float, bool, float]:
            each = trial.architecture
            rival = self.plan.stock_cost(each) if each.shape == STOCK else self.plan.typical_cost
            return -rival.latency_ms, not each.is_stock, -trial.cost.latency_ms

        return sorted(wave, key=place)

    def _candidates(self) -> int:
        return sum(t.state != "over_budget" and not t.architecture.is_stock for t in self.ledger.study.trials)

    def _pending_candidates(self) -> int:
        return sum(not trial.architecture.is_stock for trial in self.ledger.study.in_state("pending"))

    def _add_baselines(self) -> None:
        """Every stock form that fits is trained, and each model's first that does not is recorded."""
        study, plan = self.ledger.study, self.plan
        for trial in study.in_state("failed"):
            if trial.architecture.is_stock:  # a passing fault must not take a baseline away for good
                self.ledger.update(trial.number, state="stopped" if trial.screening else "pending", error=None)
        for model in plan.space.models:
            timed = [(form, cost) for form, cost in study.survey if form.model == model and form.is_stock]
            missing = [form for form, cost in timed if not study.fits(cost)]
            for surveyed in [form for form, _ in timed if form not in missing[1:]]:
                for form in plan.space.stock_forms():
                    if form.deployed_identity == surveyed.deployed_identity:
                        self._add_stock(form)

    def _add_stock(self, form: Architecture) -> None:
        study, plan = self.ledger.study, self.plan
        if all(trial.architecture != form for trial in study.trials):
            [cost] = plan.meter.measure([form], plan.reference)
            # The reference fits the budget unless no stock model does, and then it is the fastest.
            is_reference = form.deployed_identity == plan.reference.deployed_identity
            self.ledger.add(as_stock(plan.space, form), cost, to_train=study.fits(cost) or is_reference)

    def _wave_room(self) -> int:
        """How many more candidates this wave takes."""
        plan, study = self.plan, self.ledger.study
        pending = self._pending_candidates()
        wanted = plan.trials - self._candidates()
        # The sampler needs results to learn from, so its opening goes in one wave, and later waves are short.
        size = 2 * plan.workers if study.scored else OPENING_TRIALS
        room = math.ceil(size / plan.workers) * plan.workers - pending
        if math.isinf(self.time_left()):
            # A last wave too small to occupy the workers is better joined to this one.
            return int(wanted if wanted - room < plan.workers else room)
        spare = self.time_left() - SAFETY * self._closing_seconds()
        affordable = spare // (self.slowdown * plan.candidate_seconds)
        if not study.scored:  # the opening leaves at least half of the time to informed choices
            affordable = affordable // (2 * plan.workers) * plan.workers
        return int(min(room, wanted, max(affordable - pending, plan.workers - self._candidates())))

    def _fill_wave(self) -> bool:
        """False once the space has nothing more to offer."""
        misses = 0
        while self.time_left() > 0 and (room := self._wave_room()) > 0:
            self.report("timing candidates")
            proposals = self.proposer.propose(room, self.ledger.study, self.ledger.history)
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
            if proposal.architecture.is_stock or (fits and proposal.architecture.shape == STOCK):
                self._add_stock(proposal.architecture.stock())
            if not proposal.architecture.is_stock:
                trial = self.ledger.add(proposal, cost, to_train=fits)
                if not fits:
                    self.announce(name_of(trial), cost, "over the budget, not trained")
        return any(map(self.ledger.study.fits, costs))
