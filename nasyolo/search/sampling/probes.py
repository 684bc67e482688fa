"""Probes: for each kind of attention, one candidate that has it wherever it may go, and trains it from the first step.

A candidate that starts from the stock parent has too few steps to learn what a block can see. So a probe asks whether
that kind helps at all. If it does, later candidates with that kind do without the parent too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from nasyolo.search.sampling.choosers import Proposal, nearest_to_stock, sample
from nasyolo.search.sampling.latency_model import predict_latencies
from nasyolo.space import Architecture, Block, Space
from nasyolo.space.choices import Chooser, SiteChoice
from nasyolo.study import Study

# Probes are built on the best few stock models, and a kind is given up after this many have missed the budget.
STOCK_FORMS, MAX_MISSES = 2, 3
# The lead over stock, in points, from which a kind of block is worth the longer training.
PROMISING_LEAD = 1.5


def missing_probes(study: Study, space: Space) -> list[Proposal]:
    """Return a probe for each kind of block that has none. There are none if trials are too short to tell."""
    forms, seen = _leading_stock(study), {trial.architecture.identity for trial in study.trials}
    probes = []
    for name in space.block_names:
        states = _probe_states(study, name)
        if set(states) - {"over_budget"} or len(states) >= MAX_MISSES:
            continue
        if offers := [p for p in _offers(name, space, forms) if p.architecture.identity not in seen]:
            timed = ((form, cost.latency_ms) for form, cost in study.costs)
            latencies, _ = predict_latencies(timed, [offer.architecture for offer in offers])
            ranks = [
                (max(ms, study.budget_ms), -len(offer.architecture.attention))
                for offer, ms in zip(offers, latencies, strict=True)
            ]
            probes.append(replace(offers[ranks.index(min(ranks))], from_start=True))
            seen.add(probes[-1].architecture.identity)
    return probes


def blocks_from_start(study: Study) -> set[str]:
    """Return the kinds whose next candidate takes no parent. It stands in for probes that were too slow."""
    too_slow = {name for name in study.settings.blocks if set(_probe_states(study, name)) == {"over_budget"}}
    return too_slow | _promising_blocks(study)


def _probe_states(study: Study, name: str) -> list[str]:
    return [trial.state for trial in study.trials if trial.from_start and name in trial.architecture.block_names]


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
    lengths, proxy_epochs = study.lengths, study.settings.proxy_epochs
    assert lengths
    stock = [
        trial
        for trial in study.in_state("pending", "stopped", "complete")
        if trial.architecture.is_stock
        and study.fits(trial.cost)
        and (proxy_epochs or lengths.proxy_epochs(trial.architecture.recipe))
        >= lengths.block_epochs(trial.architecture.recipe)
    ]
    stock.sort(key=lambda trial: (-study.first_scores.get(trial.number, 0), -trial.cost.latency_ms))
    return [trial.architecture for trial in stock[:STOCK_FORMS]]


def _offers(name: str, space: Space, forms: Sequence[Architecture]) -> Iterator[Proposal]:
    """Yield the block at all of its sites, and at each one alone in case that is too slow."""
    for form in forms:
        for variant in space.variants:
            choices = [choice for choice in variant.choices if any(_is_kind(o, name) for o in choice.options)]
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
    options = dict(block.options)
    return options.get("kernel") or 0, 1 / (options.get("reduction") or math.inf)
