"""What a network costs to run: parameters, FLOPs and measured latency."""

from dataclasses import dataclass

# Latencies closer than this share cannot be told apart.
TIE = 0.05


@dataclass(frozen=True)
class Cost:
    """Of the folded network, at batch 1."""

    latency_ms: float
    latency_p95_ms: float
    params: int
    gflops: float
