"""One training that a study wants, and what to do with its end."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from nasyolo.cost import Cost
from nasyolo.space import Architecture
from nasyolo.study.records import Run
from nasyolo.training.job import Outcome
from nasyolo.training.schedule import Leg
from nasyolo.workers import Failure


@dataclass(frozen=True, kw_only=True)
class Task:
    key: Hashable  # only one task of a key runs at a time
    name: str
    architecture: Architecture
    cost: Cost
    epochs: int
    seed: int
    leg: Leg | None = None
    record: Callable[[Run], object]

    @property
    def epochs_to_run(self) -> float:
        return self.epochs * (self.leg.last - self.leg.first) / self.leg.whole if self.leg else self.epochs

    def ending(self, news: Outcome | Failure) -> Run:
        short = self.leg and self.leg.last < self.leg.whole
        epochs = round(self.epochs * self.leg.last / self.leg.whole, 1) if self.leg and short else self.epochs
        if isinstance(news, Failure):
            return Run(seed=self.seed, epochs=epochs, error=news.reason)
        return Run(seed=self.seed, epochs=epochs, seconds=news.seconds, metrics=news.metrics)
