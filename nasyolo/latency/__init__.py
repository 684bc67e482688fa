"""Measures what a network costs to run: parameters, FLOPs and latency."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from nasyolo.space.architecture import PRECISIONS
from nasyolo.utils.errors import require_among, require_at_least

# Latencies closer than this share cannot be told apart.
TIE = 0.05
# A machine whose timings move by more than this share is called noisy.
NOISY = 0.1


@dataclass(frozen=True, kw_only=True)
class TimingOptions:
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
    long_side: int
    aspect: float  # width over height
    objects_per_image: float


@dataclass(frozen=True)
class Cost:
    """What the folded network costs at batch 1."""

    latency_ms: float
    latency_p95_ms: float
    params: int
    gflops: float
    size_mb: float | None = None  # of the file that was timed
    # About how much its precision and activation speed it up. Training does not gain that.
    deployment_gain: float = 1.0
    around_ms: float | None = None  # the time of preprocessing and postprocessing; finalists only
    latency_noise: float | None = None  # half the 95% interval, as a share of the latency; set by `measure_again`
    unpruned_ms: float | None = None  # for a pruned network, the latency before pruning
    ultralytics_ms: float | None = None  # for a stock finalist, the latency of Ultralytics' own export

    @property
    def fps(self) -> float:
        return 1000 / self.latency_ms

    def is_within(self, budget_ms: float, max_size_mb: float | None) -> bool:
        return self.latency_ms <= budget_ms and (self.size_mb or 0) <= (max_size_mb or math.inf)

    def is_faster_than(self, other: Cost) -> bool:
        """Return whether this is faster by more than a tie, even after allowing for the noise of both timings."""
        noise = math.hypot(self.latency_noise or 0, other.latency_noise or 0)
        return self.latency_ms * (1 + noise) <= other.latency_ms * (1 - TIE)


@dataclass(frozen=True, kw_only=True)
class Target:
    """The device and runtime that latency is measured on."""

    device: str
    runtime: str
    precision: str
    threads: int | None

    def __str__(self) -> str:
        threads = f", {self.threads} thread{'s' * (self.threads > 1)}" if self.threads else ""
        return f"{self.device}, {self.runtime}, {self.precision}{threads}"
