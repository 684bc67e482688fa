"""The timings taken before any training: which models and sizes can meet the budget at all."""

from dataclasses import replace

from nasyolo.latency import Cost
from nasyolo.latency.meter import Meter
from nasyolo.space import Architecture, Recipe, Space
from nasyolo.space.words import describe
from nasyolo.study.study import BaselineCosts
from nasyolo.utils.errors import InputError


def ordered(baseline_costs: BaselineCosts, budget: float) -> list[tuple[Architecture, Cost]]:
    """The reference first: the slowest stock model within the budget, or else the fastest."""

    def place(pair: tuple[Architecture, Cost]) -> tuple[bool, bool, float]:
        return not pair[0].is_stock, pair[1].latency_ms > budget, abs(pair[1].latency_ms - budget)

    return sorted(baseline_costs, key=place)


def time_baselines(space: Space, meter: Meter, budget: float) -> BaselineCosts:
    """Stock models from the smallest size up to the first that is too slow."""
    forms = dict.fromkeys(replace(form, recipe=Recipe()) for form in space.stock_forms())
    ladders = [sorted((f for f in forms if f.model == model), key=lambda f: f.imgsz.pixels) for model in space.models]
    timed: list[Architecture] = []
    while ladders:
        for ladder in ladders:
            while ladder:
                timed.append(ladder.pop(0))
                if meter.glance(timed[-1]) > budget:
                    break
        costs = dict(zip(timed, meter.calibrate(timed), strict=True))
        # A disturbed glance must not rule out all the larger sizes.
        largest = {form.model: cost for form, cost in costs.items()}
        ladders = [ladder for ladder in ladders if ladder and largest[ladder[0].model].latency_ms <= budget]
    baseline_costs = ordered(list(costs.items()), budget)
    reference, reference_cost = baseline_costs[0]
    if reference_cost.latency_ms <= budget:
        return baseline_costs
    lean = space.lean_candidates()
    fastest, cost = min(zip(lean, meter.measure(lean, reference), strict=True), key=lambda pair: pair[1].latency_ms)
    if cost.latency_ms > budget:
        raise InputError(
            f"Nothing in the space fits {budget:g} ms on {meter.target}. "
            f"The fastest candidate, {describe(fastest)}, takes {cost.latency_ms:.2f} ms. "
            "Raise --budget-ms, or add a smaller `imgsz` or model to the space."
        )
    return [*baseline_costs, (fastest, cost)]
