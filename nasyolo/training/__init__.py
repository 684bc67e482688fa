"""One training loop and one evaluator, for proxy and full training alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nasyolo.utils.errors import require_at_least


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The training options as the user gave them. Without `data`, training is a demo."""

    data: Path | None = None
    weights: Sequence[str] = ()
    epochs: int | None = None
    batch: int | None = None
    seed: int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        """Accept what Python callers pass: a path as text, a single weights file, and GPUs as numbers."""
        weights = [self.weights] if isinstance(self.weights, str | Path) else self.weights
        object.__setattr__(self, "weights", tuple(map(str, weights)))
        object.__setattr__(self, "data", None if self.data is None else Path(self.data))
        object.__setattr__(self, "device", None if self.device is None else str(self.device))
        require_at_least(1, epochs=self.epochs, batch=self.batch)
        require_at_least(0, seed=self.seed)
