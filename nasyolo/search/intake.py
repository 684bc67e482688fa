"""Brings new trials into a search: the stock baselines, and candidates as the sampler proposes them."""

import time
from collections.abc import Sequence

from nasyolo.families.shape import STOCK
from nasyolo.search.ledger import Ledger
from nasyolo.search.sampling.choosers import Proposal, as_stock
from nasyolo.search.sampling.proposer import Proposer
from nasyolo.search.search_plan import TIMING_SECONDS, SearchPlan
from nasyolo.space import Architecture
from nasyolo.study import Trial
from nasyolo.utils.observer import Observer

# Give up on a space once this many candidates in a row have missed the budget.
MOST_MISSES = 60


class Intake:
    def __init__(self, plan: SearchPlan, ledger: Ledger, observer: Observer) -> None:
        self.plan, self.ledger, self.observer = plan, ledger, observer
        self.is_exhausted, self._misses = False, 0
        self._seconds, self._admitted = float(TIMING_SECONDS), 1  # a first guess
        self._proposer = Proposer(plan.space, plan.open_forms, plan.options.sampler)

    @property
    def seconds_each(self) -> float:
        """For one candidate within the budget."""
        return self._seconds / self._admitted

    def add_baselines(self) -> None:
        """Every stock form that fits is trained, and each model's first that does not is recorded."""
        study, plan = self.ledger.study, self.plan
        for trial in study.in_state("failed"):
            if trial.architecture.is_stock:  # a passing fault must not take a baseline away for good
                self.ledger.update(trial.number, state="stopped" if trial.screening else "pending", error=None)
        for model in plan.space.models:
            timed = [(form, cost) for form, cost in study.baseline_costs if form.model == model and form.is_stock]
            missing = [form for form, cost in timed if not study.fits(cost)]
            for surveyed in [form for form, _ in timed if form not in missing[1:]]:
                for form in plan.space.stock_forms():
                    if form.deployed_identity == surveyed.deployed_identity:
                        self._add_stock(form)

    def add_candidates(self, count: int) -> list[Trial]:
        """Proposes and times them. Those over the budget are among the trials, and are never trained."""
        start = time.monotonic()
        proposals = self._proposer.propose(count, self.ledger.study, self.ledger.history)
        trials = self._admit(proposals)
        fitting = sum(trial.state == "pending" for trial in trials)
        self._seconds, self._admitted = self._seconds + time.monotonic() - start, self._admitted + fitting
        self._misses = 0 if fitting else self._misses + len(trials)
        if not proposals:
            self.observer.notice("The space has no further candidate that could fit the budget.")
        elif self._misses >= MOST_MISSES:
            self.observer.notice(f"The last {self._misses} candidates all missed the budget, so no more are tried.")
        self.is_exhausted = not proposals or self._misses >= MOST_MISSES
        return trials

    def _admit(self, proposals: Sequence[Proposal]) -> list[Trial]:
        known = len(self.ledger.study.trials)
        costs = self.plan.meter.measure([proposal.architecture for proposal in proposals], self.plan.reference)
        for proposal, cost in zip(proposals, costs, strict=True):
            fits = self.ledger.study.fits(cost)
            if proposal.architecture.is_stock or (fits and proposal.architecture.shape == STOCK):
                self._add_stock(proposal.architecture.stock())
            if not proposal.architecture.is_stock:
                self.ledger.add(proposal, cost, to_train=fits)
        return list(self.ledger.study.trials[known:])

    def _add_stock(self, form: Architecture) -> None:
        study, plan = self.ledger.study, self.plan
        if all(trial.architecture != form for trial in study.trials):
            [cost] = plan.meter.measure([form], plan.reference)
            # The reference fits the budget unless no stock model does, and then it is the fastest.
            is_reference = form.deployed_identity == plan.reference.deployed_identity
            self.ledger.add(as_stock(plan.space, form), cost, to_train=study.fits(cost) or is_reference)
