"""One training that a study wants, and what to do with its end."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from nasyolo.executors import Failure
from nasyolo.latency import Cost
from nasyolo.space import Architecture
from nasyolo.study.records import Run
from nasyolo.training.job import JobResult
from nasyolo.training.schedule import Segment


@dataclass(frozen=True, kw_only=True)
class Task:
    key: Hashable  # only one task of a key runs at a time
    name: str
    architecture: Architecture
    cost: Cost
    epochs: int
    seed: int
    segment: Segment | None = None
    record: Callable[[Run], object]

    @property
    def epochs_to_run(self) -> float:
        return (
            self.epochs * (self.segment.last - self.segment.first) / self.segment.whole if self.segment else self.epochs
        )

    def ending(self, news: JobResult | Failure) -> Run:
        short = self.segment and self.segment.last < self.segment.whole
        epochs = (
            round(self.epochs * self.segment.last / self.segment.whole, 1) if self.segment and short else self.epochs
        )
        if isinstance(news, Failure):
            return Run(seed=self.seed, epochs=epochs, error=news.reason)
        return Run(seed=self.seed, epochs=epochs, seconds=news.seconds, metrics=news.metrics)
