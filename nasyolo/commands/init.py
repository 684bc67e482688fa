"""Drafts a space for one dataset, device and budget."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from nasyolo.data.statistics import Statistics
from nasyolo.families import FAMILIES
from nasyolo.families.shape import STOCK, Levels, Shape
from nasyolo.space import Architecture, Size
from nasyolo.space.size import STRIDE
from nasyolo.space.words import headline
from nasyolo.utils.errors import InputError

SIDES = (64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280)
MOST_SIDES = 6
WIDTHS, HEAD_WIDTHS = (0.25, 0.375, 0.5, 0.75, 1.0), (0.25, 0.5, 1.0)
LEANEST = Shape(Levels(3, 4), WIDTHS[0], HEAD_WIDTHS[0])
# Past this multiple of the side at which stock fits, too little of the network is left.
MOST_GROWTH = 2.0
# In pixels of the input: an object below the first suits P2, and P4 and P5 serve those above the others.
SMALL, NEEDS_P4, NEEDS_P5 = 16, 64, 96

Latency = Callable[[Architecture], float]


@dataclass(frozen=True)
class Draft:
    statistics: Statistics
    stock_sides: dict[str, int | None]  # for each model, the largest at which it fits as it is
    sides: list[int]

    @classmethod
    def of(cls, statistics: Statistics, latency: Latency, budget: float, models: Sequence[str] = ()) -> Draft:
        # An input larger than the images has no more to show.
        ladder = [side for side in SIDES if side < statistics.long_side + STRIDE] or [SIDES[0]]

        def at(model: str, side: int, shape: Shape = STOCK) -> Architecture:
            return Architecture(model=model, imgsz=Size(side, side).fitted(statistics.aspect), shape=shape)

        def largest(model: str, shape: Shape = STOCK) -> int | None:
            fitting = bisect(ladder, budget, key=lambda side: latency(at(model, side, shape)))
            return ladder[fitting - 1] if fitting else None

        stock = {model: largest(model) for model in models}
        for family in () if models else FAMILIES:
            sides = {}
            for model in family:  # up to the first scale that cannot take the whole image
                sides[model] = largest(model)
                if sides[model] != ladder[-1]:
                    break
            stock |= dict(list(sides.items())[-2:])
        fitting = set(filter(None, stock.values()))
        top = max(largest(model, LEANEST) or 0 for model in stock)
        if not top:
            fastest = min((at(model, ladder[0], LEANEST) for model in stock), key=latency)
            raise InputError(
                f"Nothing fits {budget:g} ms here: even {headline(fastest)} takes {latency(fastest):.2f} ms. "
                "Raise --budget-ms."
            )
        least, most = min(fitting, default=ladder[0]), MOST_GROWTH * max(fitting, default=ladder[0])
        between = [side for side in ladder if least <= side <= min(top, most)]
        step = max(1, math.ceil(len(between) / MOST_SIDES))
        return cls(statistics, stock, sorted({*between[::-step], *fitting}))

    @property
    def levels(self) -> list[Levels]:
        small, long = self._pixels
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
width: {_listed(WIDTHS)}
head_width: {_listed(HEAD_WIDTHS)}

attention:
  neck.out.*: [none, se, triplet, lka]
repvgg:  # costs training time only
  backbone.*: [false, true]
tied: [neck.out.*, backbone.*]
"""

    @property
    def _pixels(self) -> tuple[float, float]:
        """At the largest input: the size of the small objects, and the length of the largest."""
        return self.sides[-1] * self.statistics.object_sizes[25], self.sides[-1] * self.statistics.object_lengths[95]


def _listed(values: Sequence[object]) -> str:
    return str(values[0]) if len(values) == 1 else f"[{', '.join(map(str, values))}]"
