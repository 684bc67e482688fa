"""The interface of a latency runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from nasyolo.cost import Target
from nasyolo.hardware import device_name
from nasyolo.models.detector import Detector

Inference = Callable[[], Any]


class Runtime(ABC):
    name: ClassVar[str]
    device_types: ClassVar[tuple[str, ...]]
    precision = "fp32"

    def __init__(self, device: torch.device, threads: int = 1) -> None:
        # One thread by default: with more, any other busy process changes a small model's time up to fourfold.
        self.device, self.threads = device, threads

    @property
    def target(self) -> Target:
        threads = self.threads if self.device.type == "cpu" else None
        return Target(device=device_name(self.device), runtime=self.name, precision=self.precision, threads=threads)

    @abstractmethod
    def load(self, deployed: Detector, image: Tensor) -> Inference:
        """A call that runs the network on the image, and returns the output only once it is complete."""
