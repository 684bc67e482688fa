"""Chooses the models, sizes and levels that suit a dataset and a budget, and writes them as a space."""

import math
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import yaml

from nasyolo.commands.init_deployment import Deployment
from nasyolo.data.statistics import Statistics
from nasyolo.families import FAMILIES
from nasyolo.families.shape import FACTORS, STOCK, Levels, Shape
from nasyolo.space import Architecture, Size
from nasyolo.space.size import STRIDE
from nasyolo.training.pruning.selection import smallest_table

SIDES = (64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280)
MAX_SIDES = 6
WIDTHS, HEAD_WIDTHS = (0.25, 0.375, 0.5, 0.75, 1.0), (0.25, 0.5, 1.0)
LEANEST = Shape(Levels(3, 4), WIDTHS[0], HEAD_WIDTHS[0])
# Past this multiple of the side at which stock fits, too little of the network is left.
MAX_GROWTH = 2.0
# The same for pruning, as a multiple of the budget.
MAX_PRUNING = 2.7
# With no budget, the smallest input has this share of the longest side.
MIN_SIDE_SHARE = 0.5
# In pixels of the input: an object below the first suits P2, and P4 and P5 serve those above the others.
SMALL, NEEDS_P4, NEEDS_P5 = 16, 64, 96

PRUNING = """
# Learns how many channels each layer keeps. For a search with --weights none, run init with that option.
prune: [none, {}]
"""
# With no budget to fit, pruning stops at each of these shares.
SHARES = "0.7, 0.5, 0.35"
KEPT_KEYS = (*FACTORS, "attention", "repvgg", "start")
FROM_SCRATCH = f"""\
width: {list(WIDTHS)}
head_width: {list(HEAD_WIDTHS)}

attention:
  neck.out.*: [none, se, triplet, lka]
repvgg:  # costs training time only
  backbone.*: [false, true]
tied: [neck.out.*, backbone.*]
"""

Latency = Callable[[Architecture], float]


class OutOfReach(Exception):
    def __init__(self, fastest: Architecture) -> None:
        self.fastest = fastest


@dataclass(frozen=True)
class InitSpace:
    statistics: Statistics
    stock_sides: dict[str, int | None]  # for each model, the largest at which it fits as it is
    sides: list[int]
    prunes: bool  # with pretrained weights, pruning keeps far more of them than one factor for all widths
    deployment: Deployment
    seeks_speed: bool = False
    own: Architecture | None = None  # of a model folder to start from, whose shape and blocks are kept

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        latency: Latency,
        budget: float,
        models: Sequence[str] = (),
        activations: Mapping[str, str] = {},  # of the weights, by model
        deployment_for: Callable[[Architecture], Deployment] = lambda stock: Deployment(),
        *,
        prunes: bool = False,
        base: Architecture | None = None,
        seeks_speed: bool = False,
    ) -> InitSpace:
        """With `base`, which a speed-up is over, the sizes go up to its own."""
        # An input larger than the images has no more to show.
        usable = [side for side in SIDES if side < statistics.long_side + STRIDE] or [SIDES[0]]
        if base and (own_side := max(base.imgsz)) <= usable[-1]:
            usable = [*(side for side in usable if side < own_side), own_side]

        def at(model: str, side: int, shape: Shape = STOCK) -> Architecture:
            form = Architecture(model=model, imgsz=Size(side, side).fitted(statistics.aspect))
            return replace(form.starting_from(activations).stock(), shape=shape)

        def fastest(model: str, side: int, shape: Shape = STOCK) -> Architecture:
            return deployment.fastest(at(model, side, shape))

        def quantised(model: str, side: int) -> Architecture:
            return replace(at(model, side), precision="int8")

        def leanest(model: str, side: int) -> Architecture:
            form = fastest(model, side)
            return form.with_channels(smallest_table(form)) if prunes else fastest(model, side, LEANEST)

        def largest(model: str, form: Callable[[str, int], Architecture] = at, limit: float = budget) -> int | None:
            fitting = bisect(usable, limit, key=lambda side: latency(form(model, side)))
            return usable[fitting - 1] if fitting else None

        stock = {model: largest(model) for model in models or activations}
        for family in () if models else FAMILIES:
            sides = {}
            for model in family:  # up to the first scale that cannot take the whole image
                sides[model] = largest(model)
                if sides[model] != usable[-1]:
                    break
            stock |= dict(list(sides.items())[-2:])
        first = next(iter(stock))
        deployment = deployment_for(at(first, stock[first] or usable[0]))
        fitting = set(filter(None, stock.values()))
        if deployment.precisions:  # stock in int8 is a baseline, so it must have its best size
            fitting.update(filter(None, (largest(model, quantised) for model in stock)))
        top = max(largest(model, leanest) or 0 for model in stock)
        if not top:
            raise OutOfReach(min((leanest(model, usable[0]) for model in stock), key=latency))
        least, most = min(fitting, default=usable[0]), MAX_GROWTH * max(fitting, default=usable[0])
        if prunes:
            most = max(largest(model, fastest, MAX_PRUNING * budget) or usable[0] for model in stock)
        if seeks_speed:
            least = next(side for side in usable if side >= MIN_SIDE_SHARE * least)
        between = [side for side in usable if least <= side <= min(top, most)]
        step = max(1, math.ceil(len(between) / MAX_SIDES))
        return cls(statistics, stock, sorted({*between[::-step], *fitting}), prunes, deployment, seeks_speed)

    @property
    def levels(self) -> list[Levels]:
        small, long = self._pixels
        if self.own:
            return [self.own.shape.levels]
        if self.prunes:  # P2 would start untrained
            return [STOCK.levels, *[Levels(3, 4)] * (long < NEEDS_P5)]
        lows = [3, 2] if small < SMALL else [3]
        highs = [5, 4] if long >= NEEDS_P5 else [4] if long >= NEEDS_P4 else [4, 3]
        return [Levels(low, high) for low, high in product(lows, highs) if low < high and high - low < 3]

    def text(self, heading: str) -> str:
        statistics, (small, long), top = self.statistics, self._pixels, self.sides[-1]
        stock = "; ".join(
            f"{model} {f'up to {side}' if side else 'at none'}" for model, side in self.stock_sides.items()
        )
        fitted = Size(top, top).fitted(statistics.aspect)
        is_mixed = max(statistics.orientations.values()) < 0.9
        rect = "false" if fitted.is_square else "[false, true]" if is_mixed else "true"
        return f"""\
# {" ".join(heading.split())}
# A list is a choice, and anything else is fixed.

model: {_listed(list(self.stock_sides))}  # --weights FILE keeps to the model in that file

# The images are about {statistics.long_side} px long. Sizes at which stock fits the budget: {stock}.
imgsz: {_listed(self.sides)}
# They are {statistics.orientations_in_words}. With `rect`, {top} becomes {fitted}.
rect: {rect}

# At {top} px, a quarter of the objects are under {small:.0f} px, and one in twenty is longer than {long:.0f} px.
# P2 helps below {SMALL} px, and P5 above {NEEDS_P5} px.
levels: {_listed(self.levels)}
{self._changes}{self.deployment.text}"""

    @property
    def _changes(self) -> str:
        if not self.prunes:
            return FROM_SCRATCH
        kept = {key: value for key, value in (self.own.to_dict() if self.own else {}).items() if key in KEPT_KEYS}
        return PRUNING.format(SHARES if self.seeks_speed else "fit") + yaml.safe_dump(kept, sort_keys=False) * bool(
            kept
        )

    @property
    def _pixels(self) -> tuple[float, float]:
        """The size of the small objects and the length of the largest ones, in pixels of the largest input."""
        return self.sides[-1] * self.statistics.object_sizes[25], self.sides[-1] * self.statistics.object_lengths[95]


def _listed(values: Sequence[object]) -> str:
    return str(values[0]) if len(values) == 1 else f"[{', '.join(map(str, values))}]"
