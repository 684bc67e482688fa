"""The ways to run a network for timing."""

import torch

from nasyolo.cost.runtimes.base import Runtime
from nasyolo.cost.runtimes.gpu import TorchRuntime
from nasyolo.cost.runtimes.ort import OnnxRuntime

# The first one that supports a device is used there.
RUNTIMES: dict[str, type[Runtime]] = {runtime.name: runtime for runtime in (OnnxRuntime, TorchRuntime)}


def runtime_for(device: torch.device, threads: int = 1) -> Runtime:
    return next(runtime for runtime in RUNTIMES.values() if device.type in runtime.device_types)(device, threads)
