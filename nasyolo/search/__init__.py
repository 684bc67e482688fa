"""The search: propose, time, train, record."""

from dataclasses import dataclass, field
from pathlib import Path

from nasyolo.training import TrainingOptions


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """As the user gave them."""

    space: Path
    budget_ms: float
    trials: int | None = None
    deadline: float | None = None  # on time.monotonic()'s clock
    proxy_epochs: int | None = None
    study: Path | None = None
    workers: int | None = None
    latency_device: str | None = None
    training: TrainingOptions = field(default_factory=TrainingOptions)
