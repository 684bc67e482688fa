"""One training loop and one evaluator, for proxy and full training alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """As the user gave them. Without `data`, training is a demo."""

    data: Path | None = None
    weights: Sequence[str] = ()
    epochs: int | None = None
    batch: int | None = None
    seed: int | None = None
    device: str | None = None
