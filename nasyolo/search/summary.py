"""Puts the plan of a search or an ablation into words."""

import math
from collections.abc import Iterable
from dataclasses import replace

from nasyolo.executors.base import Capacity
from nasyolo.inference.metrics import title
from nasyolo.search import SearchOptions
from nasyolo.search.plan import ConfirmationPlan, feasible_sizes, parent_of, stock_cost
from nasyolo.search.prefetch import max_in_flight
from nasyolo.search.rungs import PROMOTED_SHARE
from nasyolo.search.time_model import TIMING_SECONDS, SearchTimes
from nasyolo.study import Settings, Study
from nasyolo.study.storage import SPACE
from nasyolo.training.inputs import Inputs
from nasyolo.utils.files import display_path
from nasyolo.utils.observer import duration


def describe_study(study: Study, inputs: Inputs, capacity: Capacity) -> dict[str, str]:
    workers = f"{capacity.workers} worker{'s' * (capacity.workers > 1)}"
    workers += f" on {capacity.gpus} GPUs" * (capacity.gpus > 1)
    workers += f", on {capacity.nodes} of a Ray cluster's nodes" * bool(capacity.nodes)
    return {
        **inputs.describe(),
        "Training on": f"{study.settings.trained_on}, {workers}",
        "Study": display_path(study.folder) + f", resuming after {len(study.scored)} trainings" * bool(study.trials),
    }


def describe_search(
    options: SearchOptions,
    study: Study,
    times: SearchTimes,
    confirmation: ConfirmationPlan,
    time_left: float,
    base: str,
) -> dict[str, str]:
    plan, settings, sizes = times.plan, study.settings, sorted(feasible_sizes(study), key=lambda pair: pair[1].pixels)
    fitting = "; ".join(
        f"{model} at {', '.join(str(size) for name, size in sizes if name == model)} px"
        for model in dict.fromkeys(form.model for form in plan.stock)
    )
    wanted = "as many candidates as fit" if math.isinf(plan.trials) else f"{plan.max_candidates} candidates"
    seconds = math.inf if math.isinf(plan.trials) else _total_seconds(study, times, confirmation)
    length = f"in about {duration(seconds)}" if seconds <= time_left else f"in the {duration(max(0, time_left))} left"
    confirming = f"none{', because --time is too short' * bool(plan.seeds)}. The best may be seed noise."
    if confirmation.seeds:
        confirming = (
            f"up to {confirmation.finalists} finalists and {confirmation.baselines} stock models, on "
            f"{confirmation.seeds} fresh seeds of {confirmation.epochs} epochs; "
            f"about {duration(times.confirmation_seconds(confirmation, study, typical=True))}"
        )
    space = (
        f"written for this data and device into {display_path(study.folder / SPACE)}"
        if options.written_for
        else options.space
    )
    return {
        "Plan": f"Try {wanted} {length}",
        "Goal": f"{goal_in_words(settings, base)} on {settings.timed_on}",
        "Space": f"{space}, {plan.space_size:,} candidates, {options.sampler} sampler",
        "Fits": (fitting if study.fits(times.typical) else "no stock model")
        + "; other shapes at any size that fits" * plan.changes_shape,
        "Trials": f"All are screened. {'Probes and the' if plan.probes else 'The'} best third train to "
        f"{span(map(plan.epochs, plan.stock))} epochs. "
        f"The first score takes about {duration(times.first_score_seconds)}.",
        "Confirming": confirming,
        "Then": f"`train` runs {span(plan.lengths.full_epochs(form.recipe) for form in plan.stock)} epochs",
    }


def goal_in_words(settings: Settings, base: str) -> str:
    """`base` names what a speed-up is over."""
    size, metric = f" and {settings.max_size_mb:g} MB" if settings.max_size_mb else "", title(settings.metric)
    if settings.seeks_speed:
        return f"the fastest model within {settings.max_drop:g} {metric} of {base}{size.replace('and', 'and within')}"
    if settings.speedup:
        return f"{settings.speedup:g}× as fast as {base}: the highest {metric} within {settings.budget_ms:.2f} ms{size}"
    return f"the highest {metric} within {settings.budget_ms:g} ms{size}"


def span(values: Iterable[int]) -> str:
    least, *others = sorted(set(values))
    return f"{least} to {others[-1]}" if others else str(least)


def _total_seconds(study: Study, times: SearchTimes, confirmation: ConfirmationPlan) -> float:
    plan, phase_seconds, tried = times.plan, times.model.phase_seconds, study.in_state("stopped", "complete", "failed")
    candidates = max(0, plan.max_candidates - study.candidates + study.pending_candidates)
    abreast = int(min(times.model.capacity.workers, max_in_flight(plan.trials)))
    seconds = candidates * TIMING_SECONDS
    seconds += math.ceil(candidates / abreast) * phase_seconds([times.screening_seconds] * abreast)
    if not tried:
        parents = {parent_of(study, form) for form in plan.stock}
        seconds += phase_seconds([times.segment_seconds(stock_cost(study, parent))[0] for parent in parents])
    # A probe trains the parent's share itself, and is always promoted.
    parent_seconds, _, promotion_seconds = times.segment_seconds(times.typical)
    probes = min(int(candidates), max(0, plan.probes - sum(trial.from_start for trial in tried)))
    seconds += phase_seconds([parent_seconds + (1 - PROMOTED_SHARE) * promotion_seconds] * probes)
    untried = [form for form in plan.stock if all(trial.architecture != form for trial in tried)]
    promotions = [promotion_seconds] * math.ceil(PROMOTED_SHARE * candidates)
    seconds += phase_seconds([sum(times.segment_seconds(stock_cost(study, form))[1:]) for form in untried] + promotions)
    done = len(study.finals.seeds) if study.finals.epochs == confirmation.epochs and not candidates else 0
    remaining = replace(confirmation, seeds=max(0, confirmation.seeds - done))
    return seconds + times.confirmation_seconds(remaining, study, typical=True)
