"""Searches and ablations: choose architectures, time them, train them and record the results.

`setup` reads the inputs. `scheduler` decides what to train next. `driver` and `runner` carry its decisions out.
This file holds the options, and imports no torch.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path

from nasyolo.latency import TimingOptions
from nasyolo.study import Settings
from nasyolo.study.records import MARGIN
from nasyolo.training import TrainingOptions
from nasyolo.utils.errors import require_among, require_at_least

# Ours, and then Optuna's own.
SAMPLERS = ("nasyolo", "tpe", "gp", "random")
# Kept back from a time limit, to stop the workers and print the report.
CLOSING_SECONDS = 3
SEEDS = 3
PROXY_IMAGES = 10_000


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The options of an ablation, and the part of a search's options that sets up its study."""

    space: Path
    metric: str = "map"
    study: Path | None = None
    workers: int | None = None
    ray: str | None = None  # a cluster's address
    training: TrainingOptions = field(default_factory=TrainingOptions)
    timing: TimingOptions | Settings = field(default_factory=TimingOptions)  # Settings means "as that study was timed"
    budget_ms: float | None = None
    speedup: float | None = None  # sets the budget, if that is not known yet
    max_drop: float = MARGIN
    max_size_mb: float | None = None
    written_for: str | None = None  # set if the search wrote the space
    proxy_epochs: int | None = None
    proxy_images: int | None = None  # None for all
    deadline: float = math.inf  # on the clock of time.monotonic()


@dataclass(frozen=True, kw_only=True)
class SearchOptions(StudyOptions):
    trials: int | None = None
    sampler: str = SAMPLERS[0]
    confirm: int | None = None  # by default SEEDS, and more if a time limit leaves room
    confirm_epochs: int | None = None

    def __post_init__(self) -> None:
        require_among("The sampler", self.sampler, SAMPLERS)
        require_at_least(0, trials=self.trials, confirm=self.confirm)
        require_at_least(1, workers=self.workers, confirm_epochs=self.confirm_epochs)
        require_at_least(1, proxy_epochs=self.proxy_epochs, proxy_images=self.proxy_images)
