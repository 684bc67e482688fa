"""The values that the scheduler takes and returns."""

from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from nasyolo.latency import Cost
from nasyolo.space import Architecture
from nasyolo.study import Study
from nasyolo.study.records import Run
from nasyolo.training.schedule import Segment


@dataclass(frozen=True, kw_only=True)
class Task:
    """One training that a study needs. The runner turns it into a Job for a worker."""

    key: Hashable  # only one task with a given key runs at a time
    name: str
    architecture: Architecture
    cost: Cost
    epochs: int  # of the whole training, of which a segment is a part
    seed: int
    segment: Segment | None = None
    prunes_to: float | None = None  # for a pruning run, the least share of the latency that its trials ask for
    rect: bool = False  # score each image with the least padding
    record: Callable[[Study, Run], Study]  # returns the study with this task's result in it

    @property
    def epochs_to_run(self) -> float:
        if self.segment is None:
            return self.epochs
        return self.epochs * (self.segment.last - self.segment.first) / self.segment.whole

    @property
    def epochs_at_end(self) -> float:
        if self.segment is None or self.segment.last == self.segment.whole:
            return self.epochs
        return round(self.epochs * self.segment.last / self.segment.whole, 1)


@dataclass(frozen=True, kw_only=True)
class State:
    """Everything that the scheduler may know about the present moment."""

    study: Study
    time_left: float
    workers: int
    idle_workers: int
    running: Set[Hashable] = frozenset()  # the keys of tasks that have been started and not recorded
    ended: Set[Hashable] = frozenset()  # those of tasks that this run has recorded
    checkpoints: Set[Path] = frozenset()  # the files that exist
    slowdown: float = 1.0  # of the trainings so far, relative to the time model
    sampling_seconds: float = 0.0  # to sample and time one candidate that fits the budget
    is_exhausted: bool = False  # the sampler has nothing more to offer


@dataclass(frozen=True)
class Step:
    """What to do next: start these tasks, and sample this many candidates."""

    tasks: Sequence[Task] = ()
    sample: int = 0
    seconds_after: float = 0.0  # the estimated work that follows the running tasks, for the progress bar
