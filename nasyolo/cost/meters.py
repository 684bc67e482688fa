"""The meter that the timing options ask for."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import torch

from nasyolo.cost import Cost, Target, TimingOptions
from nasyolo.cost.command import LatencyCommand
from nasyolo.cost.counts import gflops, parameters
from nasyolo.cost.meter import Meter
from nasyolo.cost.runtimes import RUNTIMES, runtime_for
from nasyolo.cost.runtimes.base import Runtime
from nasyolo.cost.runtimes.ort import OnnxRuntime
from nasyolo.cost.timing import Timing
from nasyolo.data.statistics import Statistics
from nasyolo.errors import InputError, suggest
from nasyolo.files import write_text
from nasyolo.hardware import choose_device
from nasyolo.observer import Observer
from nasyolo.space import Architecture

KEPT = ".latencies.json"
CPU = torch.device("cpu")

Widths = Mapping[str, int | None] | None


def meter_for(options: TimingOptions, usual: torch.device, classes: int, observer: Observer, widths: Widths) -> Meter:
    """`usual` is the device to time on, unless the options say or need another."""
    if options.command:
        if options.device or options.runtime or options.threads > 1:
            raise InputError("--latency-command sets the device, runtime and threads itself. Drop those options.")
        return CommandMeter(options, classes, observer, widths)
    return Meter(_runtime(options, usual), classes, observer, widths)


def _runtime(options: TimingOptions, usual: torch.device) -> Runtime:
    if options.runtime and options.runtime not in RUNTIMES:
        raise InputError(f"--runtime {options.runtime} is unknown. {suggest(options.runtime, RUNTIMES)}")
    kinds = RUNTIMES[options.runtime].precisions if options.runtime else (usual.type,)
    named = options.device or (None if usual.type in kinds else next(iter(kinds)))
    option = "--latency-device" if options.device else f"--runtime {options.runtime} needs"
    return runtime_for(
        choose_device(named, option) if named else usual, options.threads, options.runtime, options.precision
    )


class CommandMeter(Meter):
    """Its timings may take minutes, so each is on disk as soon as it is known."""

    def __init__(self, options: TimingOptions, classes: int, observer: Observer, widths: Widths) -> None:
        super().__init__(OnnxRuntime(CPU, 1, options.precision or "fp32"), classes, observer, widths)  # to export
        self.command = LatencyCommand(options.command or "", options.timeout)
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

    def glance(self, architecture: Architecture) -> float:
        return self.calibrate([architecture])[0].latency_ms

    def calibrate(self, architectures: Sequence[Architecture]) -> list[Cost]:
        return [self._known.get(each.deployed_identity) or self._timed(each, "first") for each in architectures]

    def measure(self, architectures: Sequence[Architecture], reference: Architecture) -> list[Cost]:
        return self.calibrate(architectures)

    def measure_again(
        self, architectures: Sequence[Architecture], reference: Architecture
    ) -> tuple[list[Cost], Timing]:
        return [self._timed(each, "second") for each in architectures], Timing([])

    def around_ms(self, architecture: Architecture, images: Statistics) -> None:
        """The other device's is unknown."""

    def _timed(self, architecture: Architecture, turn: str) -> Cost:
        deployed, graph = self._deployed(architecture), architecture.deployed_identity
        facts = self.target, graph, self.classes, self.class_widths.get(architecture.model), turn
        if (key := hashlib.sha256(repr(facts).encode()).hexdigest()) not in self._kept:
            onnx = self.runtime.graph(deployed, torch.rand(1, 3, *architecture.imgsz))
            self._kept[key] = self.command.time(onnx, self.observer)
            if self._file:
                write_text(self._file, json.dumps(self._kept))
        ms = self._kept[key]
        self._known[graph] = Cost(ms, ms, parameters(deployed), gflops(deployed, architecture.imgsz))
        return self._known[graph]
