"""Successive halving with two rungs: every trial is screened, and those near the front are promoted."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from nasyolo.latency import TIE
from nasyolo.space import Recipe
from nasyolo.training.schedule import PRUNING_SHARES, Segment

PROMOTED_SHARE = 1 / 3
# Another shape loses part of what the parent learnt. With full credit, narrow ones score far below their worth.
RESHAPED_CREDIT = 0.5


@dataclass(frozen=True)
class Rungs:
    """Cuts a trial's training into segments. The fields are shares of its steps."""

    inherited: float = 0.6  # trained once, on the stock parent
    screened: float = 0.06  # then by every candidate, at a constant rate
    decay: float = 0.08  # before each scoring
    credited: float = 1.0  # of the parent's steps, for a candidate that starts from it; it trains the others itself

    def parent(self, recipe: Recipe, whole: int, save: Path) -> Segment:
        end = max(1, round(self.inherited * whole))
        return Segment(recipe=recipe, first=0, fork=end, last=end, whole=whole, save=save)

    def pruning_run(self, recipe: Recipe, whole: int, save: Path) -> Segment:
        return replace(self, inherited=PRUNING_SHARES[1]).parent(recipe, whole, save)

    def branching_at(self, step: int, whole: int) -> Rungs:
        """A branch of a pruning run trains all the steps after its snapshot, or early ones would score too low."""
        return replace(self, credited=min(1, step / max(1, round(self.inherited * whole))))

    def screening(self, recipe: Recipe, whole: int, parent: Path | None, save: Path | None) -> Segment:
        """Return the segment up to the first rung. Without a parent, it trains the parent's share too."""
        inherited = min(whole - 1, round(self.inherited * whole))
        first = round(self.credited * inherited) if parent else 0
        fork = inherited + max(1, round(self.screened * whole))
        last = min(whole, fork + round(self.decay * whole))
        return Segment(recipe=recipe, first=first, fork=fork, last=last, whole=whole, inherit=parent, save=save)

    def promotion(self, recipe: Recipe, whole: int, parent: Path | None, resume: Path | None) -> Segment:
        """Return the segment up to the last rung. Without its checkpoint, the trial starts from the parent again."""
        screening = self.screening(recipe, whole, parent, None)
        first = screening.fork if resume else screening.first
        return replace(
            screening, first=first, fork=whole - (screening.last - screening.fork), last=whole, resume=resume
        )


def shortfalls(latencies: Sequence[float], scores: Sequence[float]) -> list[float]:
    """Return how far each score is below the best score at the same or a lower latency. Ties count as the same."""
    # Of equal scores the first leads, or trainings too short to score at all would all be on the front.
    points = [(ms, score - 1e-9 * index) for index, (ms, score) in enumerate(zip(latencies, scores, strict=True))]
    ordered = sorted(points)
    leading = list(accumulate((score for _, score in ordered), max))
    return [leading[bisect(ordered, (ms * (1 + TIE), math.inf)) - 1] - score for ms, score in points]


def nearest_to_front(
    gaps: Sequence[float], scores: Sequence[float], least: int, share: float = PROMOTED_SHARE
) -> list[int]:
    """Return the indices of the share of trials that is nearest to the front, and of all that are on it."""
    count = max(least, math.ceil(share * len(gaps)), sum(gap == 0 for gap in gaps))
    return sorted(range(len(gaps)), key=lambda index: (gaps[index], -scores[index]))[:count]
