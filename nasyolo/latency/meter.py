"""Measures what architectures cost on one runtime."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from pkgutil import resolve_name

import torch

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Detector
from nasyolo.latency import NOISY, TIE, Cost, Target, TypicalImage
from nasyolo.latency.deployment import around_ms, with_postprocess
from nasyolo.latency.runtimes.base import Runtime
from nasyolo.latency.timing import ROUNDS, Call, Rounds, Timing, interleave, median_ms, summarise, without_drift
from nasyolo.models.build import build
from nasyolo.models.counts import gflops, parameters
from nasyolo.space import Architecture
from nasyolo.utils.hardware import CPU, DeviceId, cpu_features
from nasyolo.utils.observer import Observer

# This many networks are held in memory at once.
TIMED_TOGETHER = 8
ATTEMPTS = 3
# A noisy timing is repeated only if it took less than this share of the time left.
REPEATED_SHARE = 0.05
# For each model, the width of its class branch if pretrained weights fix it.
Widths = Mapping[str, int | None] | None


class Meter:
    """Times each folded graph once, so candidates that differ only in training get the same latency."""

    is_quick = True  # whether it can spare timings that only explain a result

    def __init__(self, runtime: Runtime, classes: int, observer: Observer, class_widths: Widths = None) -> None:
        self.class_widths = class_widths or {}
        self.runtime, self.classes, self.observer = runtime, classes, observer
        self.calibration_spread, self.deadline = 0.0, math.inf
        self.postprocessed: TypicalImage | None = None  # if set, each latency includes postprocessing such an image
        self._known: dict[Hashable, Cost] = {}
        self._loaded: dict[Hashable, tuple[Call, Detector]] = {}
        self._gains: dict[Hashable, float] = {}
        # Pauses other work on a device during a timing. The caller sets it if it trains meanwhile.
        self.pause: Callable[[DeviceId], AbstractContextManager[None]] = lambda site: nullcontext()

    @cached_property
    def target(self) -> Target:
        return self.runtime.target

    @cached_property
    def chip(self) -> str | None:
        return cpu_features(self.runtime.device)

    def require(self, precisions: Iterable[str | None]) -> None:
        """Raise if the runtime cannot run one of a space's precisions."""
        for precision in filter(None, precisions):
            self.runtime.require(precision, f"`precision: {precision}`")

    def keep_in(self, folder: Path) -> None:
        """Name a folder in which a meter with slow timings may save them."""

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> float | None:
        return around_ms(architecture, self.classes, images, finds_objects=not self.postprocessed)

    def remember(self, costs: Iterable[tuple[Architecture, Cost]]) -> None:
        self._known |= {form.deployed_identity: replace(cost, unpruned_ms=None) for form, cost in costs}

    def glance(self, architecture: Architecture) -> float:
        """Return a rough latency in milliseconds."""
        return median_ms(self._load(architecture)[0], 3, self.runtime.clock)

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        """Time the architectures without a reference. Any of them can then be the reference of `measure`."""
        calls = [self._load(architecture)[0] for architecture in architectures]
        timing = self._take_steadiest(lambda: Timing(interleave(calls, 2 * ROUNDS, self.runtime.clock)))
        self.calibration_spread = timing.spread
        return [self._record(*pair) for pair in zip(architectures, timing.rounds, strict=True)]

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        """Time the architectures beside the reference, and cancel the machine's drift since it was calibrated."""
        graphs = {architecture.deployed_identity: architecture for architecture in architectures}
        waiting = [architecture for key, architecture in graphs.items() if key not in self._known]
        for group in batched(waiting, TIMED_TOGETHER, strict=False):
            self._time_beside(group, reference, ROUNDS)
        return [self._known[architecture.deployed_identity] for architecture in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        """Time them all in one longer timing, which replaces the known costs and gives their noise."""
        keys = [architecture.deployed_identity for architecture in architectures]
        graphs = dict(zip(keys, architectures, strict=True))
        graphs.pop(reference.deployed_identity, None)  # the others are measured against it, so its noise is 0
        timing = self._time_beside(list(graphs.values()), reference, 3 * ROUNDS)
        noises = dict(zip(graphs, timing.noises, strict=True))
        return [replace(self._known[key], latency_noise=noises.get(key, 0)) for key in keys], timing

    def ultralytics_slowdown(self, stock: Architecture) -> float | None:
        """Return the latency of Ultralytics' export of a stock model, over that of ours, if it has such an export."""
        if (
            not (builder := MODELS[stock.model].ultralytics_graph)
            or self.runtime.uses_cuda_graphs
            or self.postprocessed
        ):
            return None
        theirs = _with_noise(resolve_name(builder)(stock.model, self.classes))
        with self.pause(DeviceId.of(self.runtime.device)):
            calls = self.runtime.load(theirs, torch.rand(1, 3, *stock.imgsz)), self._load(stock)[0]
            timing = without_drift(calls[:1], calls[1], 1.0, 3 * ROUNDS, self.runtime.clock)
        return summarise(timing.rounds[0])[0]

    def _time_beside(self, architectures: Sequence[Architecture], reference: Architecture, rounds: int) -> Timing:
        on_cpu, known = self.runtime.device == CPU, self._known[key := reference.deployed_identity]
        # A GPU's libraries time their kernels as they load a network, so on a GPU loading waits for the pause too.
        for architecture in (reference, *architectures) if on_cpu else ():
            self._load(architecture)
        with self.pause(DeviceId.of(self.runtime.device)):
            calls = [self._load(architecture)[0] for architecture in architectures]
            beside = self._load(reference)[0], known.latency_ms
            timing = self._take_steadiest(partial(without_drift, calls, *beside, rounds, self.runtime.clock))
        for architecture, measured in zip(architectures, timing.rounds, strict=True):
            self._record(architecture, measured)
        self._loaded = {} if self.runtime.uses_cuda_graphs and not on_cpu else {key: self._loaded[key]}
        return timing

    def _take_steadiest(self, take: Callable[[], Timing]) -> Timing:
        start, attempts = time.monotonic(), [take()]
        may_repeat = time.monotonic() - start < REPEATED_SHARE * (self.deadline - start)
        while may_repeat and attempts[-1].spread > TIE and len(attempts) < ATTEMPTS:
            attempts.append(take())
        best = min(attempts, key=lambda attempt: attempt.spread)
        if (spread := best.spread) > NOISY:
            self.observer.notice(f"Latency varies by {spread:.0%} between rounds. Is something else using the device?")
        return best

    def _record(self, architecture: Architecture, rounds: Rounds) -> Cost:
        deployed, runtime = self._load(architecture)[1], self.runtime.in_precision(architecture.precision)
        cost = Cost(*summarise(rounds), parameters(deployed), gflops(deployed, architecture.imgsz))
        cost = replace(cost, size_mb=runtime.size_mb(deployed), deployment_gain=self._deployment_gain(architecture))
        self._known[architecture.deployed_identity] = cost
        return cost

    def _deployment_gain(self, architecture: Architecture) -> float:
        """It only serves estimates of training time, so the first network of each kind stands for the others."""
        precision = None if architecture.precision == self.runtime.precision else architecture.precision
        if not precision and not architecture.changes_activation:
            return 1.0
        if (kind := (architecture.model, architecture.activation, precision)) not in self._gains:
            plain = replace(architecture, activation=architecture.stock_activation, precision=None)
            with self.pause(DeviceId.of(self.runtime.device)):
                self._gains[kind] = self.glance(plain) / self.glance(architecture)
        return self._gains[kind]

    def _load(self, architecture: Architecture) -> tuple[Call, Detector]:
        if (key := architecture.deployed_identity) not in self._loaded:
            deployed, runtime = self._build_deployed(architecture), self.runtime.in_precision(architecture.precision)
            call = runtime.load(deployed, torch.rand(1, 3, *architecture.imgsz))
            if self.postprocessed:
                call = with_postprocess(call, architecture, self.classes, self.postprocessed)
            self._loaded[key] = call, deployed
        return self._loaded[key]

    def _build_deployed(self, architecture: Architecture) -> Detector:
        width = self.class_widths.get(architecture.model)
        return _with_noise(folded(build(replace(architecture, repvgg=()), self.classes, class_width=width)))


def _with_noise(deployed: Detector) -> Detector:
    """Without noise, the exporter would merge the zeros and equal tensors that only untrained weights have."""
    for parameter in deployed.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.01)
    return deployed
