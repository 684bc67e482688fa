"""The trials of one pruning run. Each waits for the run, and then gets the table that meets its latency."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from nasyolo.latency.meter import Meter
from nasyolo.models.tensors import load_tensors
from nasyolo.search.channel_tables import fit_prices, table_within, timer_of
from nasyolo.search.sampling.choosers import Proposal
from nasyolo.search.trial_tasks import pruning_run_file
from nasyolo.space import Architecture, Space
from nasyolo.space.architecture import FIT, Prune
from nasyolo.study import Study, Trial
from nasyolo.training.pruning.cost import Prices
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.training.pruning.snapshots import nearest_snapshot

# `fit` also branches off at this share of the budget, since a faster network may be no worse.
FASTER_BRANCH = 0.75
# A speed-up asks for no more speed. Its second branch stands in if the first is too slow when it is timed again.
SPARE_BRANCH = 0.9
# Below this share of the unpruned latency, a smaller input is the better way to be faster.
MIN_FASTER_SHARE = 0.4


def branches(study: Study, proposal: Proposal, space: Space, meter: Meter) -> list[Trial]:
    """Return a trial for each size that the space asks of the proposal's unpruned network."""
    unpruned = proposal.architecture.unpruned()
    smallest = unpruned.with_channels(smallest_table(unpruned))
    whole, least = meter.measure([unpruned, smallest], study.reference)
    asked = space.prunes_in(proposal.variant)
    prunes = [*asked]
    if FIT in prunes:
        faster = SPARE_BRANCH if study.settings.speedup else FASTER_BRANCH
        share = round(faster * study.limit_ms(FIT, whole.latency_ms) / whole.latency_ms, 2)
        prunes += [share] * (share > max(MIN_FASTER_SHARE, least.latency_ms / whole.latency_ms))
    known = {trial.prune for trial in study.trials if trial.architecture.unpruned().identity == unpruned.identity}

    def branch(number: int, prune: Prune) -> Trial:
        choice = str(prune if prune in asked else FIT)  # Optuna takes only the space's own options
        trial = Trial(
            number=number,
            state="pending",
            architecture=replace(unpruned, prune=prune),
            variant=space.label(proposal.variant),
            tuned=proposal.variant is not None and space.is_tuned(unpruned.recipe),
            params=proposal.params | {key: choice for key in proposal.params if key.endswith("prune")},
            cost=replace(whole, unpruned_ms=whole.latency_ms),
            seed=study.settings.seed,
            prune=prune,
        )
        if not study.fits(least):
            return replace(trial, state="over_budget", architecture=smallest, cost=least)
        if (limit := study.limit_ms(prune, whole.latency_ms)) < least.latency_ms:
            return replace(trial, state="failed", error=f"its smallest network takes {least.latency_ms:.2f} ms")
        return trial if limit <= study.budget_ms else replace(trial, state="over_budget")

    new = [prune for prune in dict.fromkeys(prunes) if prune not in known]
    return [branch(number, prune) for number, prune in enumerate(new, len(study.trials))]


class TableFinder:
    def __init__(self, meter: Meter) -> None:
        self._meter, self._prices = meter, dict[Hashable, Prices]()

    def prices(self, study: Study, unpruned: Architecture) -> Prices:
        if (kind := (unpruned.model, unpruned.activation, unpruned.precision)) not in self._prices:
            self._prices[kind] = fit_prices(unpruned, timer_of(self._meter, study.reference))
        return self._prices[kind]

    def settle(self, study: Study, trial: Trial) -> Study:
        """Make the trial an ordinary architecture, with its table and its measured cost."""
        unpruned, limit = trial.architecture.unpruned(), study.expected_ms(trial)

        def timer(forms: Sequence[Architecture]) -> list[float]:
            """A file that is over --max-size counts as too slow, by as much."""
            costs, most = self._meter.measure(forms, study.reference), study.settings.max_size_mb or math.inf
            return [max(cost.latency_ms, limit * (cost.size_mb or 0) / most) for cost in costs]

        run, prices = pruning_run_file(study, unpruned), self.prices(study, unpruned)
        architecture = unpruned.with_channels(table_within(limit, unpruned, run, prices, timer))
        [measured] = self._meter.measure([architecture], study.reference)
        cost = replace(measured, unpruned_ms=trial.cost.unpruned_ms)
        state = "pending" if study.fits(cost) else "over_budget"
        step = nearest_snapshot(load_tensors(run), architecture).steps
        return study.with_trial(trial.number, architecture=architecture, cost=cost, state=state, branch_step=step)
