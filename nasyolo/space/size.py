"""The size of a network's input."""

import math
from typing import NamedTuple

STRIDE, MAX_SIDE = 32, 4096
MIN_SIDE = 2 * STRIDE


class Size(NamedTuple):
    height: int
    width: int

    @classmethod
    def holding(cls, side: int) -> Size:
        """Return the smallest valid square whose side is at least this long."""
        return cls(_round_up(side), _round_up(side))

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def is_square(self) -> bool:
        return self.height == self.width

    def fitted(self, aspect: float) -> Size:
        """Shorten one side of a square as far as an image of this width over height allows."""
        if not self.is_square:
            return self
        sides = self.height / max(1, aspect), self.width * min(1, aspect)
        return Size(*map(_round_up, sides))

    def __str__(self) -> str:
        return str(self.width) if self.is_square else f"{self.height}x{self.width}"


def _round_up(side: float) -> int:
    return min(MAX_SIDE, max(MIN_SIDE, STRIDE * math.ceil(round(side) / STRIDE)))


DEFAULT_SIZE = Size(640, 640)
