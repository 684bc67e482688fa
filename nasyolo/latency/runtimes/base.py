"""The interface of a latency runtime, and the choice of one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, ClassVar

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.precision import in_precision
from nasyolo.latency import Target
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.latency.timing import Clock, cpu_clock
from nasyolo.models.onnx import to_onnx
from nasyolo.space import Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import device_name

Inference = Callable[[], Any]


class Runtime(ABC):
    name: ClassVar[str]
    # For each type of device that it runs on, with the usual one first.
    precisions: ClassVar[Mapping[str, tuple[str, ...]]]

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

    @property
    def frees_singly(self) -> bool:
        """Whether one loaded network may go while another stays."""
        return True

    def graph(self, deployed: Detector, image: Tensor) -> bytes:
        """As ONNX in this precision. One image calibrates int8 well enough to time it."""
        return in_precision(to_onnx(deployed, Size(*image.shape[2:])), self.precision, [image.numpy()])

    @abstractmethod
    def load(self, deployed: Detector, image: Tensor) -> Inference:
        """A call that runs the network on the image, and returns the output only once it is complete."""


def runtime_for(
    device: torch.device, threads: int = 1, name: str | None = None, precision: str | None = None
) -> Runtime:
    usual = (each for each in map(resolve_name, RUNTIMES.values()) if device.type in each.precisions)
    runtime: type[Runtime] = resolve_name(RUNTIMES[name]) if name else next(usual)
    if (offered := runtime.precisions.get(device.type)) is None:
        raise InputError(f"--runtime {name} times on {' or '.join(runtime.precisions)}, and not on {device.type}.")
    if precision and precision not in offered:
        raise InputError(f"--precision {precision}: on {device.type}, {runtime.name} takes {' or '.join(offered)}.")
    return runtime(device, threads, precision)
