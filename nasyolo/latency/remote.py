"""Meters for a device that this process cannot reach itself."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch

from nasyolo.latency import Cost, Target, TimingOptions, TypicalImage
from nasyolo.latency.command import LatencyCommand
from nasyolo.latency.meter import Meter, Widths
from nasyolo.latency.runtimes.cpu import OnnxRuntime
from nasyolo.latency.timing import Timing
from nasyolo.models.counts import gflops, parameters
from nasyolo.space import Architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import HIDDEN, read_json_object, write_text
from nasyolo.utils.hardware import CPU, DeviceId
from nasyolo.utils.observer import Observer

SAVED_LATENCIES = f"{HIDDEN}latencies.json"
ELSEWHERE = "remote"


class RemoteMeter(Meter):
    """Gets one latency for each network from `calibrate`, and needs no reference."""

    is_quick = False

    def require(self, precisions: Iterable[str | None]) -> None:
        """Any precision can be written to a file."""

    def glance(self, architecture: Architecture) -> float:
        return self.calibrate([architecture])[0].latency_ms

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        return self.calibrate(architectures)

    def ultralytics_slowdown(self, stock: Architecture) -> None:
        """Return None, since a ratio needs both networks in one timing."""


class AbsentMeter(RemoteMeter):
    """Times nothing, and knows only the costs that it is told to remember."""

    def __init__(self, target: Target, chip: str | None, classes: int, observer: Observer) -> None:
        super().__init__(OnnxRuntime(CPU), classes, observer)
        self.target, self.chip = target, chip

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        if any(architecture.deployed_identity not in self._known for architecture in architectures):
            raise InputError(f"This needs a new timing on {self.target}. Repeat the search's own command.")
        return [self._known[architecture.deployed_identity] for architecture in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        return self.calibrate(architectures), Timing([])

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> float | None:
        return self.calibrate([architecture])[0].around_ms


class CommandMeter(RemoteMeter):
    """Times with the user's command. That may take minutes, so each latency is saved as soon as it is known."""

    def __init__(self, options: TimingOptions, classes: int, observer: Observer, widths: Widths) -> None:
        precision = options.precision or "fp32"
        super().__init__(OnnxRuntime(CPU, 1, precision), classes, observer, widths)  # the runtime only exports
        self.command = LatencyCommand(options.command or "", options.timeout)
        self.target = Target(device=self.command.name, runtime="command", precision=precision, threads=None)
        self.chip, self._is_elsewhere = "", options.device is not None
        self._file: Path | None = None
        self._saved: dict[str, float] = {}

    def keep_in(self, folder: Path) -> None:
        self._file = folder / SAVED_LATENCIES
        self._saved = read_json_object(self._file)
        if self._saved:
            self.observer.notice(f"Reusing {len(self._saved)} timings. If the device has changed, delete {self._file}.")

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        return [self._known.get(network.deployed_identity) or self._time(network, "first") for network in architectures]

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        """Run the command a second time, and estimate the noise from how much the two runs differ."""
        first = self.calibrate(architectures)
        second = [self._time(architecture, "second") for architecture in architectures]
        gaps = [math.log(later.latency_ms / earlier.latency_ms) for earlier, later in zip(first, second, strict=True)]
        noise = 2 * math.hypot(*gaps) / math.sqrt(2 * max(1, len(gaps)))
        return [replace(cost, latency_noise=noise) for cost in second], Timing([])

    def around_ms(self, architecture: Architecture, images: TypicalImage) -> None:
        """Return None, since we cannot time the other device's CPU."""

    def _time(self, architecture: Architecture, turn: str) -> Cost:
        deployed, graph = self._build_deployed(architecture), architecture.deployed_identity
        facts = self.target, graph, self.classes, self.class_widths.get(architecture.model), turn
        onnx = self.runtime.in_precision(architecture.precision).graph(deployed, torch.rand(1, 3, *architecture.imgsz))
        if (key := hashlib.sha256(repr(facts).encode()).hexdigest()) not in self._saved:
            # Unless the user says otherwise, the command may be using any device of this machine.
            with nullcontext() if self._is_elsewhere else self.pause(DeviceId.of(CPU)):
                self._saved[key] = self.command.time(onnx, self.observer)
            if self._file:
                write_text(self._file, json.dumps(self._saved))
        ms = self._saved[key]
        self._known[graph] = Cost(ms, ms, parameters(deployed), gflops(deployed, architecture.imgsz), len(onnx) / 1e6)
        return self._known[graph]
