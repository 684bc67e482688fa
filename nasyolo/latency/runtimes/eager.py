"""PyTorch, as `predict` runs a model folder."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.inference.torch_model import Forward, TorchModel, torch_forward
from nasyolo.latency.runtimes.base import Runtime, runtime_for
from nasyolo.latency.timing import Call
from nasyolo.space import Size
from nasyolo.utils.hardware import CPU, on_threads, synchronise


class TorchRuntime(Runtime):
    name = "torch"
    precisions = {"cuda": ("fp16", "fp32"), "mps": ("fp16", "fp32"), "cpu": ("fp32",)}
    uses_cuda_graphs = True

    def load(self, deployed: Detector, image: Tensor) -> Call:
        graph_size = Size(*image.shape[2:]) if self.device.type == "cuda" else None
        forward = torch_forward(deployed, self.device, self.precision, graph_size)
        return partial(self.infer, forward, image.to(self.device))

    def infer(self, forward: Forward, image: Tensor) -> Tensor:
        if self.device.type == "cpu":
            with on_threads(self.threads):
                return forward(image)
        output = forward(image)
        synchronise(self.device)
        return output


def prepare_timing(model: TorchModel, image: np.ndarray) -> tuple[Runtime, Call]:
    """Return the runtime and call that time the model as it ships: in torch on CUDA, and elsewhere as ONNX."""
    if model.device.type == "cuda":
        cuda = TorchRuntime(model.device, precision=model.precision)
        if model.rect:  # it has no CUDA graph of its own
            return cuda, cuda.load(model.deployed, torch.from_numpy(image))
        return cuda, partial(cuda.infer, model.forward, torch.from_numpy(image).to(model.device))
    cpu = runtime_for(CPU)
    return cpu, cpu.load(model.deployed, torch.from_numpy(image))
