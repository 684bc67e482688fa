"""Judges models against the user's own, and picks the one to deliver."""

from collections.abc import Sequence
from dataclasses import dataclass

from nasyolo.study.confirmation import ACCEPTED, Verdict, verdict_of
from nasyolo.study.intervals import Interval
from nasyolo.study.records import Trial, UserModel


@dataclass(frozen=True)
class Standing:
    model: Trial | UserModel
    difference: float  # from the user's model
    speedup: float
    is_faster: bool  # by more than a tie
    interval: Interval | None = None
    verdict: Verdict | None = None  # a trial that is not confirmed has none

    @classmethod
    def of(
        cls, model: Trial | UserModel, yours: UserModel, difference: float, half_width: float | None, margin: float
    ) -> Standing:
        """The user's model is the one file that they have, so only the other's seeds add noise."""
        speed = yours.cost.latency_ms / model.cost.latency_ms, model.cost.is_faster_than(yours.cost)
        if isinstance(model, UserModel):  # the same weights can lead only by chance
            return cls(model, difference, *speed, verdict="no_worse" if difference > -margin else "worse")
        if half_width is None:
            return cls(model, difference, *speed)
        interval = difference - half_width, difference + half_width
        return cls(model, difference, *speed, interval, verdict_of(interval, margin))

    @property
    def is_win(self) -> bool:
        return self.verdict == "better" or (self.verdict in ACCEPTED and self.is_faster)


def choose(standings: Sequence[Standing], against_stock: Trial | None, *, seeks_speed: bool) -> Standing | None:
    """Return the best win. Without one, return the nearest trial, which a full training may still take there."""
    better = [standing for standing in standings if standing.verdict == "better"]
    if better and not seeks_speed:  # a changed network must earn its place against fine-tuned stock, too
        return max(better, key=lambda standing: (standing.model is against_stock, standing.difference))
    if wins := [standing for standing in standings if standing.is_win]:
        return max(wins, key=lambda standing: standing.speedup)
    trials = [standing for standing in standings if isinstance(standing.model, Trial)]
    return max(trials, key=lambda standing: (standing.is_faster or not seeks_speed, standing.difference), default=None)
