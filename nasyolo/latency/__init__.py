"""What a network costs to run: parameters, FLOPs and measured latency."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from nasyolo.utils.errors import require_among, require_at_least

# Latencies closer than this share cannot be told apart.
TIE = 0.05
# A machine whose timings move by more than this share is called noisy.
NOISY = 0.1
PRECISIONS = ("fp32", "fp16", "int8")


@dataclass(frozen=True, kw_only=True)
class TimingOptions:
    """As the user gave them."""

    device: str | None = None
    runtime: str | None = None
    threads: int = 1
    precision: str | None = None
    command: str | None = None
    timeout: float = 1200  # of that command, in seconds

    def __post_init__(self) -> None:
        require_among("The precision", self.precision, PRECISIONS)
        require_at_least(1, threads=self.threads)


class TypicalImage(NamedTuple):
    """Of a dataset's images."""

    long_side: int
    aspect: float  # width over height
    objects_per_image: float


@dataclass(frozen=True)
class Cost:
    """Of the folded network, at batch 1."""

    latency_ms: float
    latency_p95_ms: float
    params: int
    gflops: float
    around_ms: float | None = None  # of preprocessing and NMS, for a finalist
    latency_noise: float | None = None  # a share of it, at 95%, for those timed together with the finalists

    @property
    def fps(self) -> float:
        return 1000 / self.latency_ms

    def is_faster_than(self, other: Cost) -> bool:
        """By more than a tie, even at the far end of both timings' noise."""
        noise = math.hypot(self.latency_noise or 0, other.latency_noise or 0)
        return self.latency_ms * (1 + noise) <= other.latency_ms * (1 - TIE)


@dataclass(frozen=True, kw_only=True)
class Target:
    """What latency is measured on."""

    device: str
    runtime: str
    precision: str
    threads: int | None

    def __str__(self) -> str:
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}" if self.threads else ""
        return f"{self.device}, {self.runtime}, {self.precision}{threads}"
