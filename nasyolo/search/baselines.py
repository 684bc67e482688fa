"""The timings at both ends of a search: the stock models before any training, and the finalists after it."""

from collections.abc import Sequence
from dataclasses import replace

from nasyolo.latency.meter import Meter
from nasyolo.space import Architecture, Recipe, Space
from nasyolo.space.describe import describe
from nasyolo.study import Study, Trial
from nasyolo.study.rebudget import reference_first
from nasyolo.study.study import BaselineCosts
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.utils.errors import InputError


def time_baselines(space: Space, meter: Meter, budget: float) -> BaselineCosts:
    """Time each stock model from its smallest size up to the first that is too slow."""
    forms = dict.fromkeys(replace(form, recipe=Recipe()) for form in space.stock_forms())
    untimed = [sorted((f for f in forms if f.model == model), key=lambda f: f.imgsz.pixels) for model in space.models]
    timed: list[Architecture] = []
    while untimed:
        for sizes in untimed:
            while sizes:
                timed.append(sizes.pop(0))
                if meter.glance(timed[-1]) > budget:
                    break
        costs = dict(zip(timed, meter.calibrate(timed), strict=True))
        # A disturbed rough timing must not rule out all the larger sizes.
        largest = {form.model: cost for form, cost in costs.items()}
        untimed = [sizes for sizes in untimed if sizes and largest[sizes[0].model].latency_ms <= budget]
    baseline_costs = reference_first(list(costs.items()), budget)
    reference, reference_cost = baseline_costs[0]
    if reference_cost.latency_ms <= budget:
        return baseline_costs
    lean = [form.with_channels(smallest_table(form)) if form.prune else form for form in space.lean_candidates()]
    fastest, cost = min(zip(lean, meter.measure(lean, reference), strict=True), key=lambda pair: pair[1].latency_ms)
    if cost.latency_ms > budget:
        raise InputError(
            f"Nothing in the space fits {budget:g} ms on {meter.target}. "
            f"The fastest candidate, {describe(fastest)}, takes {cost.latency_ms:.2f} ms. "
            "Raise --budget-ms, or add a smaller `imgsz` or model to the space."
        )
    return [*baseline_costs, (fastest, cost)]


def retime_together(study: Study, finalists: Sequence[Trial], meter: Meter) -> Study:
    """Time the finalists and the user's models again in one interleaved run, so that their ratios can be trusted."""
    architectures = [trial.architecture for trial in finalists] + [model.architecture for model in study.user_models]
    costs, timing = meter.measure_again(architectures, study.reference)
    typical, new_costs = study.settings.typical, {}
    for trial, cost in zip(finalists, costs, strict=False):
        around_ms = meter.around_ms(trial.architecture, typical) if typical else None
        # Users who start from weights have that export today.
        slowdown = meter.ultralytics_slowdown(trial.architecture) if trial.is_stock and study.settings.weights else None
        new_costs[trial.architecture.deployed_identity] = replace(
            cost,
            around_ms=around_ms,
            unpruned_ms=trial.cost.unpruned_ms,
            ultralytics_ms=slowdown and slowdown * cost.latency_ms,
        )
    for trial in study.trials:
        if new_cost := new_costs.get(trial.architecture.deployed_identity):
            study = study.with_trial(trial.number, cost=new_cost, first_ms=trial.first_ms or trial.cost.latency_ms)
    user_models = [
        replace(model, cost=replace(cost, latency_noise=cost.latency_noise or 0.0))
        for model, cost in zip(study.user_models, costs[len(finalists) :], strict=True)
    ]
    return replace(study, user_models=user_models).with_finals(spread=timing.spread, drift=timing.drift)
