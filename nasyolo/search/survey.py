"""The timings taken before any training: which models and sizes can meet the budget at all."""

from dataclasses import replace

from nasyolo.cost.meter import Meter
from nasyolo.errors import InputError
from nasyolo.space import Architecture, Recipe, Space
from nasyolo.space.words import describe
from nasyolo.study import Settings
from nasyolo.study.study import Survey

# A glance is rough, and one disturbed glance must not rule out all the larger sizes.
GLANCE_MARGIN = 1.3


def take_survey(space: Space, meter: Meter, settings: Settings) -> Survey:
    """Stock models from the smallest size up to the first that is clearly too slow, slowest within the budget first."""
    budget = settings.budget_ms
    forms = dict.fromkeys(replace(form, recipe=Recipe()) for form in space.stock_forms())
    timed: list[Architecture] = []
    for model in space.models:
        for form in sorted((form for form in forms if form.model == model), key=lambda form: form.imgsz.pixels):
            timed.append(form)
            if meter.glance(form) > GLANCE_MARGIN * budget:
                break
    survey = sorted(
        zip(timed, meter.calibrate(timed), strict=True),
        key=lambda pair: (pair[1].latency_ms > budget, abs(pair[1].latency_ms - budget)),
    )
    reference, reference_cost = survey[0]
    if reference_cost.latency_ms <= budget:
        return survey
    lean = [candidate for candidate in space.lean_candidates() if candidate.model == reference.model]
    fastest, cost = min(zip(lean, meter.measure(lean, reference), strict=True), key=lambda pair: pair[1].latency_ms)
    if cost.latency_ms > budget:
        raise InputError(
            f"Nothing in the space fits {budget:g} ms on {settings.target}. "
            f"The fastest candidate, {describe(fastest)}, takes {cost.latency_ms:.2f} ms. "
            "Raise --budget-ms, or add a smaller `imgsz` or model to the space."
        )
    return [*survey, (fastest, cost)]
