"""The interface of a latency runtime, and the choice of one."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.precision import in_precision
from nasyolo.latency import Target
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.latency.timing import Call, Clock, cpu_clock
from nasyolo.models.onnx import to_onnx
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import device_name


class Runtime(ABC):
    name: ClassVar[str]
    # The precisions for each type of device that it runs on. The first is the default.
    precisions: ClassVar[Mapping[str, tuple[str, ...]]]
    # If true, a GPU's networks are freed together, as freeing one graph may free a workspace that another uses.
    uses_cuda_graphs = False

    def __init__(self, device: torch.device, threads: int = 1, precision: str | None = None) -> None:
        # One thread by default: with more, any other busy process changes a small model's time up to fourfold.
        self.device, self.threads, self.precision = device, threads, precision or self.precisions[device.type][0]
        self._others: dict[str, Any] = {self.precision: self}
        self._graph_bytes = WeakKeyDictionary[Detector, int]()

    def in_precision(self, precision: str | None) -> Self:
        """Return the same runtime for that precision, or this one for None."""
        if (precision := precision or self.precision) not in self._others:
            self._others[precision] = copy.copy(self)
            self._others[precision].precision = precision
        return self._others[precision]

    def offers(self, precision: str) -> bool:
        return precision in self.precisions[self.device.type]

    def require(self, precision: str, option: str) -> None:
        if not self.offers(precision):
            offered = self.precisions[self.device.type]
            cure = " For int8, add --latency-device cpu." * (precision == "int8" and self.device.type != "cpu")
            raise InputError(f"{option}: on {self.device.type}, {self.name} takes {' or '.join(offered)}.{cure}")

    @property
    def target(self) -> Target:
        threads = self.threads if self.device.type == "cpu" else None
        return Target(device=device_name(self.device), runtime=self.name, precision=self.precision, threads=threads)

    @property
    def clock(self) -> Clock:
        return cpu_clock(self.threads) if self.device.type == "cpu" else time.perf_counter

    def graph(self, deployed: Detector, image: Tensor) -> bytes:
        """Export the network as ONNX in this precision. One image calibrates int8 well enough for a timing."""
        graph = in_precision(to_onnx(deployed, Size(*image.shape[2:])), self.precision, [image.numpy()])
        self._graph_bytes[deployed] = len(graph)
        return graph

    def size_mb(self, loaded: Detector) -> float:
        """Return the size of the network's ONNX file, or of its weights if this runtime takes no file."""
        weights = sum(parameter.numel() for parameter in loaded.parameters()) * (2 if self.precision == "fp16" else 4)
        return self._graph_bytes.get(loaded, weights) / 1e6

    @abstractmethod
    def load(self, deployed: Detector, image: Tensor) -> Call:
        """Return a function that runs the network on the image, waits for the device, and returns the output."""


class GraphRuntime(Runtime):
    """A runtime that takes ONNX graphs."""

    def load(self, deployed: Detector, image: Tensor) -> Call:
        return self.load_graph(self.graph(deployed, image), image)

    @abstractmethod
    def load_graph(self, graph: bytes, image: Tensor) -> Call: ...


def runtime_for(
    device: torch.device, threads: int = 1, name: str | None = None, precision: str | None = None
) -> Runtime:
    suitable = (runtime for runtime in map(resolve_name, RUNTIMES.values()) if device.type in runtime.precisions)
    runtime: type[Runtime] = resolve_name(RUNTIMES[name]) if name else next(suitable)
    if device.type not in runtime.precisions:
        raise InputError(f"--runtime {name} times on {' or '.join(runtime.precisions)}, and not on {device.type}.")
    chosen = runtime(device, threads, precision)
    chosen.require(chosen.precision, f"--precision {precision}")
    return chosen
