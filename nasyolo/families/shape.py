"""The shape of a network: its pyramid levels, its width and its depth."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

LOWEST, HIGHEST = 2, 5
FACTORS = ("width", "head_width", "depth")
CHANNEL_MULTIPLE = 8


class Levels(NamedTuple):
    """The pyramid levels that detect. Level k has stride 2**k."""

    low: int = 3
    high: int = HIGHEST

    @property
    def detecting(self) -> range:
        return range(self.low, self.high + 1)

    @property
    def backbone(self) -> range:
        return range(LOWEST, self.high + 1)

    @property
    def top_down(self) -> range:
        return range(self.high - 1, self.low - 1, -1)

    @property
    def bottom_up(self) -> range:
        return range(self.low + 1, self.high + 1)

    def __str__(self) -> str:
        return f"p{self.low}" + f"-p{self.high}" * (self.high > self.low)


@dataclass(frozen=True)
class Shape:
    """The defaults give the stock model. The factors multiply its widths and its number of repeats."""

    levels: Levels = Levels()
    width: float = 1.0
    head_width: float = 1.0
    depth: float = 1.0
    channels: tuple[tuple[str, int], ...] = ()  # what pruning left of the groups that the other fields give

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that differ from the stock shape."""
        values = vars(self) | {"levels": str(self.levels), "channels": dict(self.channels)}
        return {key: values[key] for key, value in vars(self).items() if value != getattr(STOCK, key)}

    def __str__(self) -> str:
        factors = (f"{key.replace('_', ' ')} {value:g}" for key, value in self.to_dict().items() if key in FACTORS)
        levels = str(self.levels).upper() * (self.levels != STOCK.levels)
        return ", ".join(filter(None, (levels, *factors, "pruned" * bool(self.channels))))


STOCK = Shape()


def scale_channels(channels: int, factor: float) -> int:
    """Multiply a width, and round it up to the multiple that CPU and GPU kernels are fastest at."""
    return channels if factor == 1 else CHANNEL_MULTIPLE * math.ceil(round(channels * factor / CHANNEL_MULTIPLE, 6))


def scale_repeats(repeats: int, factor: float) -> int:
    return max(1, math.floor(repeats * factor + 0.5))
