"""Searches and ablations: choose architectures, time them, train them, record them."""

from dataclasses import dataclass, field
from pathlib import Path

from nasyolo.training import TrainingOptions

# Ours, and then Optuna's own.
SAMPLERS = ("nasyolo", "tpe", "gp", "random")


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """As the user gave them."""

    space: Path
    metric: str = "map"
    deadline: float | None = None  # on time.monotonic()'s clock
    study: Path | None = None
    workers: int | None = None
    latency_device: str | None = None
    latency_threads: int = 1
    training: TrainingOptions = field(default_factory=TrainingOptions)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(StudyOptions):
    budget_ms: float
    trials: int | None = None
    proxy_epochs: int | None = None
    proxy_images: int | None = 10_000  # None for all
    sampler: str = SAMPLERS[0]
    confirm: int = 3
    confirm_epochs: int | None = None


@dataclass(frozen=True, kw_only=True)
class AblationOptions(StudyOptions):
    seeds: int = 3
    baseline: str | None = None
