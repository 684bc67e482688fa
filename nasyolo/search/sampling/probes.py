"""Probes: for each kind of attention, one candidate that has it wherever it may go, and trains it from the first step.

A candidate that starts from the stock parent has too few steps to learn what a block can see. So a probe asks whether
that kind helps at all. If it does, later candidates with that kind do without the parent too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import DilatedKernel, Kernel, Reduction
from nasyolo.search.sampling.choosers import Proposal, nearest_to_stock, sample
from nasyolo.search.sampling.latency_model import predict_latencies
from nasyolo.space import Architecture, Block, Space
from nasyolo.space.choices import Chooser, SiteChoice
from nasyolo.study import Study, Trial

# Probes are built on the best few stock models. A kind gets no more after this many have failed or been too slow.
STOCK_FORMS, MAX_MISSES = 2, 3
MISSED = {"over_budget", "failed"}
# The lead over stock, in points, from which a kind of block is worth the longer training.
PROMISING_LEAD = 1.5


def missing_probes(study: Study, space: Space) -> list[Proposal]:
    """Return a probe for each kind of block that has none. There are none if trials are too short to tell."""
    # A candidate that only started from the parent may come again as a probe.
    seen = {t.architecture.identity for t in study.trials if t.from_start or t.state == "over_budget"}
    forms, probes = _leading_stock(study), []
    for name in space.block_names:
        # Most calls find the probe made, so build no more offers than it takes to learn its model.
        usable = (form for form in forms if any(_offers(name, space, form)))
        if not (first := next(usable, None)):
            continue
        states = [trial.state for trial in _from_start(study, name) if trial.architecture.model == first.model]
        if set(states) - MISSED or len(states) >= MAX_MISSES:
            continue
        bases = [form for form in (first, *islice(usable, STOCK_FORMS - 1)) if form.model == first.model]
        offers = [p for form in bases for p in _offers(name, space, form) if p.architecture.identity not in seen]
        if offers:
            probes.append(replace(_fullest_that_fits(study, offers), from_start=True))
            seen.add(probes[-1].architecture.identity)
    return probes


def blocks_from_start(study: Study) -> set[str]:
    """Return the kinds whose next candidate takes no parent. It stands in for probes that were slow or failed."""
    states = {name: {trial.state for trial in _from_start(study, name)} for name in study.settings.blocks}
    return {name for name, found in states.items() if found and found <= MISSED} | _promising_blocks(study)


def _from_start(study: Study, name: str) -> list[Trial]:
    return [trial for trial in study.trials if trial.from_start and name in trial.architecture.block_names]


def _fullest_that_fits(study: Study, offers: Sequence[Proposal]) -> Proposal:
    """If none is predicted to fit, return the fastest."""
    timed = ((form, cost.latency_ms) for form, cost in study.costs)
    latencies, _ = predict_latencies(timed, [offer.architecture for offer in offers])
    ranks = [
        (max(ms, study.budget_ms), -len(p.architecture.attention)) for p, ms in zip(offers, latencies, strict=True)
    ]
    return offers[ranks.index(min(ranks))]


def _promising_blocks(study: Study) -> set[str]:
    """Return the kinds of block that have put a trial clearly ahead of its stock form, when trained from the start."""
    scores = study.first_scores
    stock = {t.architecture: scores[t.number] for t in study.scored if t.architecture.is_stock}
    leaders = (
        t.architecture.block_names
        for t in study.scored
        if t.from_start and scores[t.number] > stock.get(t.architecture.stock(), math.inf) + PROMISING_LEAD
    )
    return {name for names in leaders if len(names) == 1 for name in names}


def _leading_stock(study: Study) -> list[Architecture]:
    """Return the stock models within the budget, best first. With several models, only their scores tell which."""
    stock = [
        t for t in study.in_state("pending", "stopped", "complete") if t.architecture.is_stock and study.fits(t.cost)
    ]
    models = {trial.architecture.model for trial in stock}
    if len(models) > 1 and models != {trial.architecture.model for trial in stock if trial.is_scored}:
        return []
    stock.sort(key=lambda t: (t is not study.baseline, -study.first_scores.get(t.number, 0), -t.cost.latency_ms))
    return [trial.architecture for trial in stock if study.has_time_for_blocks(trial.architecture.recipe)]


def _offers(name: str, space: Space, form: Architecture) -> Iterator[Proposal]:
    """Yield the block at all of its sites, and at each one alone in case that is too slow."""
    for variant in space.variants:
        choices = [choice for choice in variant.choices if any(_is_kind(option, name) for option in choice.options)]
        for filled in [choices, *([choice] for choice in choices)]:
            proposal = sample(space, _filling(name, filled, nearest_to_stock(variant, form)))
            built = proposal.architecture
            if name in built.block_names and built.stock() == form and not built.is_pruned:
                yield proposal


def _filling(name: str, choices: Sequence[SiteChoice], otherwise: Chooser) -> Chooser:
    decisions = {f"attention.{choice.name}" for choice in choices}

    def choose(decision: str, options: Sequence[Any]) -> int:
        if decision.rpartition("/")[2] not in decisions:
            return otherwise(decision, options)
        return max((i for i, o in enumerate(options) if _is_kind(o, name)), key=lambda i: _capacity(options[i]))

    return choose


def _is_kind(option: object, name: str) -> bool:
    return isinstance(option, Block) and option.name == name


def _capacity(block: Block) -> tuple[int, float]:
    """Prefer the form that sees furthest and has the most hidden units."""
    kinds = BLOCKS[block.name].options
    kernels = [value or 0 for key, value in block.options if isinstance(kinds[key], Kernel | DilatedKernel)]
    reductions = [value or math.inf for key, value in block.options if isinstance(kinds[key], Reduction)]
    return sum(kernels), -sum(reductions)
