"""Meters for a device that this process cannot reach itself."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import torch

from nasyolo.latency import Cost, Target, TimingOptions, TypicalImage
from nasyolo.latency.command import LatencyCommand
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.ort import OnnxRuntime
from nasyolo.latency.timing import Timing
from nasyolo.models.counts import gflops, parameters
from nasyolo.space import Architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import HIDDEN, write_text
from nasyolo.utils.hardware import CPU, DeviceId
from nasyolo.utils.observer import Observer

KEPT = f"{HIDDEN}latencies.json"
ELSEWHERE = "remote"

Widths = Mapping[str, int | None] | None


class RemoteMeter(Meter):
    """It has one figure for each network, from `calibrate`, and no reference beside it."""

    def glance(self, architecture: Architecture) -> float:
        return self.calibrate([architecture])[0].latency_ms

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        return self.calibrate(architectures)


class AbsentMeter(RemoteMeter):
    """It knows only what it is told to remember."""

    def __init__(self, target: Target, chip: str | None, classes: int, observer: Observer) -> None:
        super().__init__(OnnxRuntime(CPU), classes, observer)
        self._target, self._chip = target, chip

    @property
    def target(self) -> Target:
        return self._target

    @property
    def chip(self) -> str | None:
        return self._chip

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        if any(each.deployed_identity not in self._known for each in architectures):
            raise InputError(f"This needs a new timing on {self.target}. Repeat the search's own command.")
        return [self._known[each.deployed_identity] for each in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        return self.calibrate(architectures), Timing([])

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> float | None:
        return self.calibrate([architecture])[0].around_ms


class CommandMeter(RemoteMeter):
    """Its timings may take minutes, so each is on disk as soon as it is known."""

    def __init__(self, options: TimingOptions, classes: int, observer: Observer, widths: Widths) -> None:
        super().__init__(OnnxRuntime(CPU, 1, options.precision or "fp32"), classes, observer, widths)  # to export
        self.command = LatencyCommand(options.command or "", options.timeout)
        self._is_elsewhere = options.device is not None
        self._file: Path | None = None
        self._kept: dict[str, float] = {}

    @property
    def target(self) -> Target:
        return Target(device=self.command.name, runtime="command", precision=self.runtime.precision, threads=None)

    @property
    def chip(self) -> str:
        return ""

    def keep_in(self, folder: Path) -> None:
        self._file = folder / KEPT
        with suppress(FileNotFoundError, ValueError):
            self._kept = json.loads(self._file.read_text())
            self.observer.notice(f"Reusing {len(self._kept)} timings. If the device has changed, delete {self._file}.")

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        return [self._known.get(each.deployed_identity) or self._timed(each, "first") for each in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        """The command gives one figure, so its noise is judged by how far the two turns' figures lie apart."""
        first = self.calibrate(architectures)
        second = [self._timed(each, "second") for each in architectures]
        gaps = [math.log(later.latency_ms / earlier.latency_ms) for earlier, later in zip(first, second, strict=True)]
        noise = 2 * math.hypot(*gaps) / math.sqrt(2 * max(1, len(gaps)))
        return [replace(cost, latency_noise=noise) for cost in second], Timing([])

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> None:
        """The other device's is unknown."""

    def _timed(self, architecture: Architecture, turn: str) -> Cost:
        deployed, graph = self._deployed(architecture), architecture.deployed_identity
        facts = self.target, graph, self.classes, self.class_widths.get(architecture.model), turn
        if (key := hashlib.sha256(repr(facts).encode()).hexdigest()) not in self._kept:
            onnx = self.runtime.graph(deployed, torch.rand(1, 3, *architecture.imgsz))
            # Unless the user says otherwise, the command may be using any device of this machine.
            with nullcontext() if self._is_elsewhere else self.clear(DeviceId.of(CPU)):
                self._kept[key] = self.command.time(onnx, self.observer)
            if self._file:
                write_text(self._file, json.dumps(self._kept))
        ms = self._kept[key]
        self._known[graph] = Cost(ms, ms, parameters(deployed), gflops(deployed, architecture.imgsz))
        return self._known[graph]
