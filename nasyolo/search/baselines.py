"""The timings at both ends of a search: the stock models before any training, and the finalists after it."""

from collections.abc import Sequence
from dataclasses import replace

from nasyolo.families.activations import SILU
from nasyolo.latency.meter import Meter
from nasyolo.search.budget import Budget
from nasyolo.search.stages import stages_of_change
from nasyolo.space import Architecture, Recipe, Space
from nasyolo.study import Study, Trial
from nasyolo.study.rebudget import reference_first
from nasyolo.study.study import BaselineCosts
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.utils.errors import InputError
from nasyolo.utils.grouping import grouped


def time_baselines(space: Space, meter: Meter, budget: Budget) -> BaselineCosts:
    """Time each stock model in each precision, from its smallest size up to the first that is too slow."""
    forms = dict.fromkeys(replace(form, recipe=Recipe()) for form in space.stock_forms())
    series = grouped(((form.model, form.precision), form) for form in forms).values()
    untimed = [sorted(sizes, key=lambda form: form.imgsz.pixels) for sizes in series]
    timed, limit = list[Architecture](), budget.limit_ms(meter.glance)
    while untimed:
        for sizes in untimed:
            while sizes:
                timed.append(sizes.pop(0))
                if meter.glance(timed[-1]) > limit:
                    break
        # What a speed-up is over is timed with them, so that the machine's drift cannot move the budget.
        together = [*timed, budget.base] if budget.base and not budget.ms else timed
        costs = dict(zip(together, meter.calibrate(together), strict=True))
        limit = budget.limit_ms({form: cost.latency_ms for form, cost in costs.items()}.__getitem__)
        # A disturbed rough timing must not rule out all the larger sizes.
        largest = {(form.model, form.precision): costs[form] for form in timed}
        untimed = [
            sizes for sizes in untimed if sizes and largest[sizes[0].model, sizes[0].precision].latency_ms <= limit
        ]
    baseline_costs = reference_first([(form, costs[form]) for form in timed], limit)
    if any(cost.is_within(limit, budget.size_mb) for _, cost in baseline_costs):
        return baseline_costs
    leanest = [form.with_channels(smallest_table(form)) if form.prune else form for form in space.lean_candidates()]
    lean = sorted(
        zip(leanest, meter.measure(leanest, baseline_costs[0][0]), strict=True), key=lambda pair: pair[1].latency_ms
    )
    if fitting := [pair for pair in lean if pair[1].is_within(limit, budget.size_mb)]:
        return [*baseline_costs, fitting[0]]
    if sizes_mb := [cost.size_mb or 0 for _, cost in (*baseline_costs, *lean) if cost.latency_ms <= limit]:
        raise InputError(f"The smallest file that is fast enough takes {min(sizes_mb):.2f} MB. Raise --max-size.")
    refusal = budget.out_of_reach(lean[0][0], lean[0][1].latency_ms, limit, meter.target)
    raise InputError(f"{refusal}, or add a smaller `imgsz` or model to the space.")


def retime_together(study: Study, finalists: Sequence[Trial], meter: Meter) -> Study:
    """Time the finalists and the user's models again in one interleaved run, so that their ratios can be trusted."""
    architectures = [trial.architecture for trial in finalists] + [model.architecture for model in study.user_models]
    stages = {trial.number: stages_of_change(study, trial) for trial in finalists if meter.is_quick}
    everything = list(dict.fromkeys([*architectures, *(form for forms in stages.values() for form in forms.values())]))
    timed, timing = meter.measure_again(everything, study.reference)
    by_form = dict(zip(everything, timed, strict=True))
    costs = [by_form[architecture] for architecture in architectures]
    for number, forms in stages.items():
        study = study.with_trial(number, stages_ms={name: by_form[form].latency_ms for name, form in forms.items()})
    typical, new_costs = study.settings.typical, {}
    for trial, cost in zip(finalists, costs, strict=False):
        around_ms = meter.around_ms(trial.architecture, typical) if typical else None
        # Users who start from weights have that export today.
        has_export = (
            trial.is_stock and study.settings.weights and not study.yours and trial.architecture.activation == SILU
        )
        slowdown = meter.ultralytics_slowdown(trial.architecture) if has_export else None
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
