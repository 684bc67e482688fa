"""The interface of a latency runtime, and the choice of one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import ClassVar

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

    @property
    def target(self) -> Target:
        threads = self.threads if self.device.type == "cpu" else None
        return Target(device=device_name(self.device), runtime=self.name, precision=self.precision, threads=threads)

    @property
    def clock(self) -> Clock:
        return cpu_clock(self.threads) if self.device.type == "cpu" else time.perf_counter

    def graph(self, deployed: Detector, image: Tensor) -> bytes:
        """Export the network as ONNX in this precision. One image calibrates int8 well enough for a timing."""
        return in_precision(to_onnx(deployed, Size(*image.shape[2:])), self.precision, [image.numpy()])

    @abstractmethod
    def load(self, deployed: Detector, image: Tensor) -> Call:
        """Return a function that runs the network on the image, waits for the device, and returns the output."""


def runtime_for(
    device: torch.device, threads: int = 1, name: str | None = None, precision: str | None = None
) -> Runtime:
    suitable = (runtime for runtime in map(resolve_name, RUNTIMES.values()) if device.type in runtime.precisions)
    runtime: type[Runtime] = resolve_name(RUNTIMES[name]) if name else next(suitable)
    if (offered := runtime.precisions.get(device.type)) is None:
        raise InputError(f"--runtime {name} times on {' or '.join(runtime.precisions)}, and not on {device.type}.")
    if precision and precision not in offered:
        raise InputError(f"--precision {precision}: on {device.type}, {runtime.name} takes {' or '.join(offered)}.")
    return runtime(device, threads, precision)
