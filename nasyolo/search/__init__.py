"""Searches and ablations: choose architectures, time them, train them, record them."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nasyolo.latency import TimingOptions
from nasyolo.study import Settings
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import require_among, require_at_least

# Ours, and then Optuna's own.
SAMPLERS = ("nasyolo", "tpe", "gp", "random")
# Kept back from a time limit, to stop the workers and print the report.
CLOSING_SECONDS = 3
SEEDS = 3


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """As the user gave them."""

    space: Path
    metric: str = "map"
    deadline: float | None = None  # on time.monotonic()'s clock
    study: Path | None = None
    workers: int | None = None
    ray: str | None = None  # a cluster's address
    timing: TimingOptions | Settings = field(default_factory=TimingOptions)  # or as a study's settings have it
    training: TrainingOptions = field(default_factory=TrainingOptions)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(StudyOptions):
    budget_ms: float
    trials: int | None = None
    proxy_epochs: int | None = None
    proxy_images: int | None = 10_000  # None for all
    sampler: str = SAMPLERS[0]
    confirm: int | None = None  # by default SEEDS, and more if a time limit leaves room
    confirm_epochs: int | None = None

    def __post_init__(self) -> None:
        require_among("The sampler", self.sampler, SAMPLERS)
        require_at_least(0, trials=self.trials, confirm=self.confirm)
        lengths = {name: vars(self)[name] for name in ("proxy_epochs", "proxy_images", "confirm_epochs")}
        require_at_least(1, workers=self.workers, **lengths)

    @property
    def seeds(self) -> int:
        return SEEDS if self.confirm is None else self.confirm

    @classmethod
    def within(cls, seconds: float | None, **given: Any) -> SearchOptions:
        return cls(deadline=None if seconds is None else time.monotonic() + seconds - CLOSING_SECONDS, **given)


@dataclass(frozen=True, kw_only=True)
class AblationOptions(StudyOptions):
    seeds: int = 3
    baseline: str | None = None
