"""The interface of a latency runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from nasyolo.hardware import usable_cores
from nasyolo.models.detector import Detector

# A batch of one gains little from more, and users' targets seldom have more.
MOST_THREADS = 4

Inference = Callable[[], Any]


class Runtime(ABC):
    name: ClassVar[str]
    device_types: ClassVar[tuple[str, ...]]
    precision = "fp32"

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.threads = min(MOST_THREADS, usable_cores())

    @abstractmethod
    def load(self, deployed: Detector, image: Tensor) -> Inference:
        """A call that runs the network on the image, and returns the output only once it is complete."""
