"""The ways to run a network for timing."""

import torch

from nasyolo.cost.runtimes.base import Runtime
from nasyolo.cost.runtimes.eager import TorchRuntime
from nasyolo.cost.runtimes.openvino import OpenVino
from nasyolo.cost.runtimes.ort import OnnxRuntime
from nasyolo.cost.runtimes.tensorrt import TensorRt
from nasyolo.errors import InputError

# The first one that supports a device is the usual one there.
RUNTIMES: dict[str, type[Runtime]] = {each.name: each for each in (OnnxRuntime, TorchRuntime, OpenVino, TensorRt)}


def runtime_for(
    device: torch.device, threads: int = 1, name: str | None = None, precision: str | None = None
) -> Runtime:
    runtime = RUNTIMES[name] if name else next(each for each in RUNTIMES.values() if device.type in each.precisions)
    if (offered := runtime.precisions.get(device.type)) is None:
        raise InputError(f"--runtime {name} times on {' or '.join(runtime.precisions)}, and not on {device.type}.")
    if precision and precision not in offered:
        raise InputError(f"--precision {precision}: on {device.type}, {runtime.name} takes {' or '.join(offered)}.")
    return runtime(device, threads, precision)
