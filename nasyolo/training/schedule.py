"""Schedules of the learning rate and the EMA: for a whole training, and for a segment that can be continued."""

import math
from dataclasses import dataclass
from pathlib import Path

from nasyolo.space import Recipe

FINAL_RATE = 0.02
# A checkpoint holds weights alone, so the optimiser gets this many steps to find its moments again.
RESTART_STEPS = 5
# The weight average looks back over this share of the steps taken so far; further in a segment, whose decay is short.
AVERAGE_SPAN, LATER_AVERAGE_SPAN = 0.04, 0.3
# Pruning starts and ends at these shares of a whole training. Before it the network adapts, and after it recovers.
PRUNING_SHARES = 0.1, 0.5
# A new activation has replaced that of the weights after this share.
BLENDING_SHARE = 0.3


def _pruning_steps(whole: int) -> range:
    first, last = (round(share * whole) for share in PRUNING_SHARES)
    return range(first, max(first + 1, last))


@dataclass(frozen=True)
class Cosine:
    """A whole training: a linear warm-up, then a cosine down to FINAL_RATE."""

    recipe: Recipe
    last: int
    first = 0

    @property
    def average_span(self) -> float | None:
        return AVERAGE_SPAN if self.recipe.ema else None

    @property
    def pruning(self) -> range:
        return _pruning_steps(self.last)

    def rate(self, taken: int) -> float:
        rising = min(1.0, (taken + 1) / max(1.0, self.recipe.warmup * self.last))
        return rising * (FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * taken / self.last)) / 2)

    def mixing(self, taken: int) -> bool:
        return taken + 1 <= self.recipe.mosaic_until * self.last


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Warmup-stable-decay: a constant rate up to `fork`, where a later segment can resume, then a short decay."""

    recipe: Recipe
    first: int  # the steps that earlier segments took
    fork: int
    last: int
    whole: int  # the steps of a fully trained trial
    inherit: Path | None = None  # a stock parent's weights
    resume: Path | None = None  # this architecture's own checkpoint
    save: Path | None = None  # for the averaged weights at the fork

    @property
    def average_span(self) -> float:
        """EMA is always on, because at a constant rate the last weights alone score lower and vary more."""
        return LATER_AVERAGE_SPAN if self.first else AVERAGE_SPAN

    @property
    def pruning(self) -> range:
        """An inherited network is pruned almost far enough, and loses the rest in the first half up to the fork."""
        if self.inherit or self.resume:
            return range(self.first, self.first + max(1, (self.fork - self.first) // 2))
        return _pruning_steps(self.whole)

    def rate(self, taken: int) -> float:
        warmup = RESTART_STEPS if self.first else max(1.0, self.recipe.warmup * self.whole)
        falling = (self.last - taken) / (self.last - self.fork + 1) if taken >= self.fork else 1.0
        return min(1.0, (taken - self.first + 1) / warmup) * falling

    def mixing(self, taken: int) -> bool:
        return taken < self.fork and taken + 1 <= self.recipe.mosaic_until * self.whole


def no_steps(recipe: Recipe) -> Segment:
    """Return the segment that leaves the weights as they are."""
    return Segment(recipe=recipe, first=0, fork=0, last=0, whole=1)


Schedule = Cosine | Segment
