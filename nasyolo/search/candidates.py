"""Times new architectures, and adds them to a study as trials. Those over the budget are not trained."""

from collections.abc import Sequence
from dataclasses import replace

from nasyolo.families.shape import STOCK
from nasyolo.latency import Cost
from nasyolo.latency.meter import Meter
from nasyolo.search.pruned_trials import branches
from nasyolo.search.sampling.choosers import Proposal, stock_proposal
from nasyolo.space import Architecture, Space
from nasyolo.study import Study, Trial


def add_trial(study: Study, proposal: Proposal, cost: Cost, space: Space, *, to_train: bool, seed: int) -> Study:
    trial = Trial(
        number=len(study.trials),
        state="pending" if to_train else "over_budget",
        architecture=proposal.architecture,
        variant=proposal.variant if study.is_ablation else space.label(proposal.variant),
        # A stock model that no variant offers is the control for a candidate's recipe, and counts as stock.
        tuned=proposal.variant is not None and space.is_tuned(proposal.architecture.recipe),
        params=proposal.params,
        cost=cost,
        seed=seed,
        from_start=proposal.from_start,
    )
    return replace(study, trials=[*study.trials, trial])


def add_candidates(study: Study, proposals: Sequence[Proposal], space: Space, meter: Meter) -> Study:
    """Add each proposal, with its stock model as a control. One that is over the budget is never trained."""
    plain = [proposal for proposal in proposals if not proposal.architecture.prune]
    costs = meter.measure([proposal.architecture for proposal in plain], study.reference)
    for proposal in (proposal for proposal in proposals if proposal.architecture.prune):
        study = replace(study, trials=[*study.trials, *branches(study, proposal, space, meter)])
    for proposal, cost in zip(plain, costs, strict=True):
        if proposal.architecture.is_pruned:
            [whole] = meter.measure([proposal.architecture.unpruned()], study.reference)
            cost = replace(cost, unpruned_ms=whole.latency_ms)
        architecture, fits = proposal.architecture, study.fits(cost)
        if architecture.is_stock or (fits and architecture.shape == STOCK):
            study = _add_stock(study, architecture.stock(), space, meter)
        if not architecture.is_stock:
            study = add_trial(study, proposal, cost, space, to_train=fits, seed=study.settings.seed)
    return study


def add_baselines(study: Study, space: Space, meter: Meter) -> Study:
    """Add every stock model that fits the budget, and the first size of each model that does not."""
    for trial in study.in_state("failed"):
        if trial.architecture.is_stock:  # retried, or a passing fault would remove a baseline for good
            study = study.with_trial(trial.number, state="stopped" if trial.screening else "pending", error=None)
    for model in space.models:
        timed = [(form, cost) for form, cost in study.baseline_costs if form.model == model and form.is_stock]
        too_slow = [form for form, cost in timed if not study.fits(cost)]
        for graph in [form.deployed_identity for form, _ in timed if form not in too_slow[1:]]:
            for form in (form for form in space.stock_forms() if form.deployed_identity == graph):
                study = _add_stock(study, form, space, meter)
    return study


def _add_stock(study: Study, form: Architecture, space: Space, meter: Meter) -> Study:
    if study.is_outclassed(form) or any(trial.architecture == form for trial in study.trials):
        return study
    [cost] = meter.measure([form], study.reference)
    # If no stock model fits the budget, the reference is the fastest one, and is trained for comparison.
    to_train = study.fits(cost) or form.deployed_identity == study.reference.deployed_identity
    return add_trial(study, stock_proposal(space, form), cost, space, to_train=to_train, seed=study.settings.seed)
