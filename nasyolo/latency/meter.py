"""Measures what architectures cost on one runtime."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Detector
from nasyolo.latency import NOISY, TIE, Cost, Target, TypicalImage
from nasyolo.latency.around import around_ms
from nasyolo.latency.runtimes.base import Inference, Runtime
from nasyolo.latency.timing import ROUNDS, Rounds, Timing, interleave, noise_of, summarise, without_drift
from nasyolo.models.build import build
from nasyolo.models.counts import gflops, parameters
from nasyolo.space import Architecture
from nasyolo.utils.hardware import CPU, DeviceId, cpu_features
from nasyolo.utils.observer import Observer

# As many networks as are held in memory at once.
TIMED_TOGETHER = 8
ATTEMPTS = 3
# A timing that takes more of the time left is not taken again, however unsteady. Its noise is reported.
REPEATED_SHARE = 0.05


class Meter:
    """Times each folded graph once: candidates that differ only in training get one and the same latency."""

    def __init__(
        self, runtime: Runtime, classes: int, observer: Observer, class_widths: Mapping[str, int | None] | None = None
    ) -> None:
        self.class_widths = class_widths or {}  # of the models whose weights bring their own
        self.runtime, self.classes, self.observer = runtime, classes, observer
        self.calibration_spread, self.deadline = 0.0, math.inf
        self._known: dict[Hashable, Cost] = {}
        self._loaded: dict[Hashable, tuple[Inference, Detector]] = {}
        # Keeps other work off a device for a while. Whoever trains during the timings sets it.
        self.clear: Callable[[DeviceId], AbstractContextManager[None]] = lambda site: nullcontext()

    @property
    def target(self) -> Target:
        return self.runtime.target

    @property
    def chip(self) -> str | None:
        return cpu_features(self.runtime.device)

    def keep_in(self, folder: Path) -> None:
        """Where timings that are dear may be kept, ahead of the study's own records."""

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> float | None:
        return around_ms(architecture, self.classes, images)

    def remember(self, costs: Iterable[tuple[Architecture, Cost]]) -> None:
        self._known |= {architecture.deployed_identity: cost for architecture, cost in costs}

    def glance(self, architecture: Architecture) -> float:
        """A rough latency in milliseconds."""
        return summarise(interleave([self._load(architecture)[0]], 3, self.runtime.clock)[0])[0]

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        """Costs by the clock alone. Any of these can then be the reference of `measure`."""
        calls = [self._load(architecture)[0] for architecture in architectures]
        timing = self._steadiest(lambda: Timing(interleave(calls, 2 * ROUNDS, self.runtime.clock)))
        self.calibration_spread = timing.spread
        return [self._record(*pair) for pair in zip(architectures, timing.rounds, strict=True)]

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        """Costs as they would have been when the reference was calibrated."""
        new = {key: each for each in architectures if (key := each.deployed_identity) not in self._known}
        waiting = list(new.values())
        for start in range(0, len(waiting), TIMED_TOGETHER):
            self._time_beside(waiting[start : start + TIMED_TOGETHER], reference, ROUNDS)
        return [self._known[architecture.deployed_identity] for architecture in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        """All in one longer timing, which replaces what was known."""
        graphs = {each.deployed_identity: each for each in architectures}
        graphs.pop(reference.deployed_identity, None)
        timing = self._time_beside(list(graphs.values()), reference, 3 * ROUNDS)
        noises = dict(zip(graphs, map(noise_of, timing.rounds), strict=True))  # the reference is their yardstick
        costs = zip(architectures, self.measure(architectures, reference), strict=True)
        return [replace(cost, latency_noise=noises.get(each.deployed_identity, 0)) for each, cost in costs], timing

    def _time_beside(self, architectures: Sequence[Architecture], reference: Architecture, rounds: int) -> Timing:
        on_cpu, known = self.runtime.device == CPU, self._known[key := reference.deployed_identity]
        # A GPU's libraries time their kernels as they load a network, so there that needs quiet too.
        for each in (reference, *architectures) if on_cpu else ():
            self._load(each)
        with self.clear(DeviceId.of(self.runtime.device)):
            calls = [self._load(each)[0] for each in architectures]
            beside = self._load(reference)[0], known.latency_ms
            timing = self._steadiest(partial(without_drift, calls, *beside, rounds, self.runtime.clock))
        for architecture, own in zip(architectures, timing.rounds, strict=True):
            self._record(architecture, own)
        self._loaded = {key: self._loaded[key]} if self.runtime.frees_singly else {}
        return timing

    def _steadiest(self, take: Callable[[], Timing]) -> Timing:
        start, attempts = time.monotonic(), [take()]
        may_repeat = time.monotonic() - start < REPEATED_SHARE * (self.deadline - start)
        while may_repeat and attempts[-1].spread > TIE and len(attempts) < ATTEMPTS:
            attempts.append(take())
        best = min(attempts, key=lambda attempt: attempt.spread)
        if (spread := best.spread) > NOISY:
            self.observer.notice(f"Latency varies by {spread:.0%} between rounds. Is something else using the device?")
        return best

    def _record(self, architecture: Architecture, rounds: Rounds) -> Cost:
        deployed = self._load(architecture)[1]
        cost = Cost(*summarise(rounds), parameters(deployed), gflops(deployed, architecture.imgsz))
        self._known[architecture.deployed_identity] = cost
        return cost

    def _load(self, architecture: Architecture) -> tuple[Inference, Detector]:
        if (key := architecture.deployed_identity) not in self._loaded:
            deployed = self._deployed(architecture)
            inference = self.runtime.load(deployed, torch.rand(1, 3, *architecture.imgsz))
            self._loaded[key] = inference, deployed
        return self._loaded[key]

    def _deployed(self, architecture: Architecture) -> Detector:
        width = self.class_widths.get(architecture.model)
        deployed = folded(build(replace(architecture, repvgg=()), self.classes, class_width=width))
        # Fresh weights hold zeros and equal tensors, which an exporter shares and a trained model does not have.
        for parameter in deployed.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
        return deployed
