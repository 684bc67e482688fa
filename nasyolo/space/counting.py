"""Counts the distinct candidates of a space, without listing them.

Sites fall into groups that do not affect each other. Each outcome of a group gets a bit mask of the variants that
allow it. A candidate exists if some variant allows all its outcomes, so the masks are combined with AND.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from nasyolo.families import layout_of
from nasyolo.families.layout import ATTENTION_SITES, Layout
from nasyolo.space.block import built_blocks
from nasyolo.space.choices import SiteChoice, Space, Variant
from nasyolo.utils.errors import InputError

MAX_LINKED_COMBINATIONS = 1_000_000

Group = set[tuple[str, str]]


def count_candidates(space: Space) -> int:
    variants_by_form: dict[Hashable, dict[int, Variant]] = defaultdict(dict)
    for number, variant in enumerate(space.variants):
        for model, shape in product(variant.models, variant.shapes):
            choices = variant.choices_by_levels[shape.levels]
            variants_by_form[layout_of(model, shape).form][number] = replace(variant, choices=choices)
    total = 0
    for form, layout in space.layouts.items():
        variants = list(variants_by_form[form].values())
        # A network with no block is the same for every `start`, so it is subtracted and then added once.
        bare = [replace(v, choices=()) for v in variants if not any(all(choice.options) for choice in v.choices)]
        total += _count(layout, variants) - _count(layout, bare)
        total += _count(layout, [replace(variant, starts=("",)) for variant in bare])
    return total


def _count(layout: Layout, variants: list[Variant]) -> int:
    parts: list[Sequence[Iterable[Hashable]]] = [
        [variant.inputs for variant in variants],
        [variant.prunes for variant in variants],
        [variant.activations_of(layout.model) for variant in variants],
        [variant.precisions for variant in variants],
        [variant.recipes for variant in variants],
        [variant.starts for variant in variants],
        *([_outcomes(layout, variant, group) for variant in variants] for group in _groups(layout, variants)),
    ]
    totals = Counter({(1 << len(variants)) - 1: 1})
    for outcomes_by_variant in parts:
        allowed_by: dict[Hashable, int] = defaultdict(int)
        for bit, outcomes in enumerate(outcomes_by_variant):
            for outcome in outcomes:
                allowed_by[outcome] |= 1 << bit
        following: Counter[int] = Counter()
        for (mask, count), (allowed, ways) in product(totals.items(), Counter(allowed_by.values()).items()):
            if mask & allowed:
                following[mask & allowed] += count * ways
        totals = following
    return totals.total()


def _positions(layout: Layout, choice: SiteChoice) -> Group:
    return {(choice.kind, layout.position(site)) for site in choice.sites}


def _groups(layout: Layout, variants: list[Variant]) -> list[Group]:
    groups: list[Group] = []
    for choice in (choice for variant in variants for choice in variant.choices):
        positions = _positions(layout, choice)
        merged = positions.union(*(group for group in groups if group & positions))
        groups = [group for group in groups if not group & positions] + [merged]
    return groups


def _outcomes(layout: Layout, variant: Variant, group: Group) -> Iterator[Hashable]:
    choices = [choice for choice in variant.choices if _positions(layout, choice) & group]
    if math.prod(len(choice.options) for choice in choices) > MAX_LINKED_COMBINATIONS:
        raise InputError(
            f"The tied and adjacent sites {', '.join(choice.name for choice in choices)} have more than "
            f"{MAX_LINKED_COMBINATIONS:,} combinations among them. Give them fewer options."
        )
    is_attention = any(kind == "attention" for kind, _ in group)
    picks: tuple[Any, ...]
    for picks in product(*(choice.options for choice in choices)):
        chosen = {site: pick for choice, pick in zip(choices, picks, strict=True) for site in choice.sites if pick}
        in_order: list[Any] = [(site, chosen[site]) for site in ATTENTION_SITES if site in chosen]
        yield built_blocks(layout, in_order) if is_attention else tuple(in_order)
