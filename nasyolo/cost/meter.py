"""Measures what architectures cost on one runtime."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import torch

from nasyolo.blocks.layers import folded
from nasyolo.cost import Cost
from nasyolo.cost.counts import gflops, parameters
from nasyolo.cost.runtimes.base import Inference, Runtime
from nasyolo.cost.timing import ROUNDS, Rounds, interleave, summarise, without_drift
from nasyolo.models.build import build
from nasyolo.space import Architecture


class Meter:
    """Times each folded graph once: candidates that differ only in training get one and the same latency."""

    def __init__(self, runtime: Runtime, classes: int) -> None:
        self.runtime, self.classes = runtime, classes
        self._known: dict[Hashable, Cost] = {}
        self._loaded: dict[Hashable, tuple[Inference, int, float]] = {}

    def remember(self, costs: Iterable[tuple[Architecture, Cost]]) -> None:
        self._known |= {architecture.deployed_identity: cost for architecture, cost in costs}

    def glance(self, architecture: Architecture) -> float:
        """A rough latency in milliseconds."""
        return summarise(interleave([self._load(architecture)[0]], 3)[0])[0]

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        """Costs by the clock alone. Any of these can then be the reference of `measure`."""
        timings = interleave([self._load(architecture)[0] for architecture in architectures], 3 * ROUNDS)
        return [self._record(*pair) for pair in zip(architectures, timings, strict=True)]

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        """Costs as they would have been when the reference was calibrated."""
        new = {key: each for each in architectures if (key := each.deployed_identity) not in self._known}
        if new:
            anchor = reference.deployed_identity
            calls = [self._load(each)[0] for each in new.values()]
            timings = without_drift(calls, self._load(reference)[0], self._known[anchor].latency_ms)
            for architecture, rounds in zip(new.values(), timings, strict=True):
                self._record(architecture, rounds)
            self._loaded = {anchor: self._loaded[anchor]}
        return [self._known[architecture.deployed_identity] for architecture in architectures]

    def _record(self, architecture: Architecture, rounds: Rounds) -> Cost:
        cost = Cost(*summarise(rounds), *self._load(architecture)[1:])
        self._known[architecture.deployed_identity] = cost
        return cost

    def _load(self, architecture: Architecture) -> tuple[Inference, int, float]:
        if (key := architecture.deployed_identity) not in self._loaded:
            deployed = folded(build(replace(architecture, repvgg=()), self.classes))
            # Fresh weights hold zeros and equal tensors, which an exporter shares and a trained model does not have.
            for parameter in deployed.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.01)
            inference = self.runtime.load(deployed, torch.rand(1, 3, *architecture.imgsz))
            self._loaded[key] = inference, parameters(deployed), gflops(deployed, architecture.imgsz)
        return self._loaded[key]
