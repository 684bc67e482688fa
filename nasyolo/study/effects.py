"""What mattered: least squares over a search's trials, for the effect of each block, site, shape and size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from nasyolo.blocks import BLOCKS
from nasyolo.families.layout import ATTENTION_SITES, REPVGG_SITES, sites_of
from nasyolo.families.shape import STOCK
from nasyolo.space import Architecture
from nasyolo.space.words import sites_in_words
from nasyolo.study.intervals import student
from nasyolo.study.study import Study

LEAST_FREEDOM = 3

Features = dict[str, Callable[[Architecture], float]]


@dataclass(frozen=True)
class Slope:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Effect:
    kind: str
    name: str
    trials: int
    score: Slope  # in points
    latency: Slope | None  # in percent


def effects(study: Study) -> list[Effect]:
    """From the screening scores, which all trials have and no promotion has picked among."""
    scored = [(trial.architecture, study.score_of(trial.screening)) for trial in study.trials if trial.screening]
    timed = [(trial.architecture, math.log(trial.cost.latency_ms)) for trial in study.trials]
    if not scored or study.baseline is None:
        return []
    found = []
    for kind, features, held in _questions([each for each, _ in timed], study.baseline.architecture):
        latencies = _slopes(timed, features, held)
        for name, slope in _slopes(scored, features, held).items():
            share = latencies.get(name)
            percent = share and Slope(*(100 * math.expm1(value) for value in vars(share).values()))
            found.append(Effect(kind, name, sum(features[name](each) != 0 for each, _ in scored), slope, percent))
    return found


def _questions(seen: Sequence[Architecture], baseline: Architecture) -> list[tuple[str, Features, Features]]:
    """For each kind of factor: its features, and those that are held equal meanwhile."""

    def levels(describe: Callable[[Architecture], str], among: Sequence[Architecture] = seen) -> Features:
        describe = cache(describe)

        def indicator(level: str) -> Callable[[Architecture], float]:
            return lambda each: describe(each) == level

        others = dict.fromkeys(level for level in map(describe, among) if level != describe(baseline))
        return {level: indicator(level) for level in others}

    def count_of(block: str) -> Callable[[Architecture], float]:
        return lambda each: sum(own.name == block for _, own in each.attention)

    blocks = {kind.title: count_of(name) for name, kind in BLOCKS.items()} | {"RepVGG": lambda each: bool(each.repvgg)}
    # A site that only some levels have would take the credit for those levels.
    everywhere = set.intersection(*(set(sites_of(each.shape.levels)) for each in seen))
    attention, repvgg = ([site for site in own if site in everywhere] for own in (ATTENTION_SITES, REPVGG_SITES))
    sites = _sites(seen, "", attention, lambda each: [site for site, _ in each.attention])
    sites |= _sites(seen, "RepVGG ", repvgg, lambda each: each.repvgg)
    # A model or recipe has no row: its trials share one parent, whose luck no interval over them would show.
    origins = levels(lambda each: f"{each.model} {each.recipe}")
    # Kind by kind, because the sampler puts the blocks that it favours on the sizes and shapes that it favours.
    rest = origins | blocks
    if all(each.shape == STOCK for each in seen):
        forms = levels(lambda each: repr(each.stock()))
        sizes = levels(lambda each: f"{each.imgsz} px", sorted(seen, key=lambda each: each.imgsz.pixels))
        return [("block", blocks, forms), ("site", sites, forms), ("size", sizes, rest)]
    # Shapes spread the trials over too many sizes for each to have a row.
    shapes = levels(lambda each: f"levels {str(each.shape.levels).upper()}") | {
        "per doubled pixels": lambda each: math.log2(each.imgsz.pixels / baseline.imgsz.pixels),
        "per halved width": lambda each: -math.log2(each.shape.width),
        "per halved head": lambda each: -math.log2(each.shape.head_width),
        "per halved depth": lambda each: -math.log2(each.shape.depth),
    }
    return [("shape", shapes, rest), ("block", blocks, shapes | origins), ("site", sites, shapes | origins)]


def _sites(
    seen: Sequence[Architecture], prefix: str, sites: Sequence[str], filled: Callable[[Architecture], Sequence[str]]
) -> Features:
    """Sites that were always filled together cannot be told apart, and count as one."""
    together: dict[tuple[bool, ...], list[str]] = {}
    for site in sites:
        together.setdefault(tuple(site in filled(each) for each in seen), []).append(site)

    def indicator(site: str) -> Callable[[Architecture], float]:
        return lambda each: site in filled(each)

    return {prefix + (sites_in_words(own, sites) or "*"): indicator(own[0]) for own in together.values()}


def _slopes(points: Sequence[tuple[Architecture, float]], features: Features, held: Features) -> dict[str, Slope]:
    """Only those that the points determine."""
    import numpy as np  # slow to import, and the other commands' start would wait for it

    columns = [*features.values(), *held.values()]
    design = np.array([[*(feature(each) for feature in columns), 1] for each, _ in points], float)
    values, freedom = np.array([value for _, value in points]), len(points) - int(np.linalg.matrix_rank(design))
    if freedom < LEAST_FREEDOM:
        return {}
    inverse = np.linalg.pinv(design, 1e-10)
    slopes, determined = inverse @ values, np.isclose(np.diag(inverse @ design), 1)
    deviation = np.linalg.norm(values - design @ slopes) / math.sqrt(freedom)
    reaches = student(freedom) * deviation * np.linalg.norm(inverse, axis=1)
    return {
        name: Slope(float(slope), float(slope - reach), float(slope + reach))
        for name, slope, reach, known in zip(features, slopes, reaches, determined, strict=False)
        if known
    }
