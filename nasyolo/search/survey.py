"""The timings taken before any training: which models and sizes can meet the budget at all."""

from dataclasses import replace

from nasyolo.cost import Cost
from nasyolo.cost.meter import Meter
from nasyolo.errors import InputError
from nasyolo.space import Architecture, Recipe, Space
from nasyolo.space.words import describe
from nasyolo.study.study import Survey


def ordered(survey: Survey, budget: float) -> list[tuple[Architecture, Cost]]:
    """The reference first: the slowest stock model within the budget, or else the fastest."""

    def place(pair: tuple[Architecture, Cost]) -> tuple[bool, bool, float]:
        return not pair[0].is_stock, pair[1].latency_ms > budget, abs(pair[1].latency_ms - budget)

    return sorted(survey, key=place)


def take_survey(space: Space, meter: Meter, budget: float) -> Survey:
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
    survey = ordered(list(costs.items()), budget)
    reference, reference_cost = survey[0]
    if reference_cost.latency_ms <= budget:
        return survey
    lean = space.lean_candidates()
    fastest, cost = min(zip(lean, meter.measure(lean, reference), strict=True), key=lambda pair: pair[1].latency_ms)
    if cost.latency_ms > budget:
        raise InputError(
            f"Nothing in the space fits {budget:g} ms on {meter.target}. "
            f"The fastest candidate, {describe(fastest)}, takes {cost.latency_ms:.2f} ms. "
            "Raise --budget-ms, or add a smaller `imgsz` or model to the space."
        )
    return [*survey, (fastest, cost)]
