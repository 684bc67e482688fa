"""PyTorch. On CUDA the network is replayed as a graph, or Python's overhead would be all we timed."""

import copy

import torch
from torch import Tensor

from nasyolo.cost.runtimes.base import Inference, Runtime
from nasyolo.hardware import memory_format, on_threads, synchronise
from nasyolo.models.detector import Detector


class TorchRuntime(Runtime):
    name = "torch"
    precisions = {"cuda": ("fp16", "fp32"), "mps": ("fp16", "fp32"), "cpu": ("fp32",)}

    def load(self, deployed: Detector, image: Tensor) -> Inference:
        layout, dtype = memory_format(self.device), torch.float16 if self.precision == "fp16" else torch.float32
        network = copy.deepcopy(deployed).to(self.device, dtype, memory_format=layout)  # type: ignore[call-overload]
        image = image.to(self.device, dtype, memory_format=layout)
        launch = _Captured(network, image) if self.device.type == "cuda" else lambda: network(image)

        def infer() -> Tensor:
            output = launch()
            synchronise(self.device)
            return output

        def infer_on_cpu() -> Tensor:
            with on_threads(self.threads):
                return launch()

        return infer_on_cpu if self.device.type == "cpu" else infer


class _Captured:
    def __init__(self, network: Detector, image: Tensor) -> None:
        # The graph holds only the addresses of these, so they must outlive it.
        self.network, self.image = network, image
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(image.device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    network(image)
            with torch.cuda.graph(self.graph, stream=stream):
                self.output: Tensor = network(image)

    def __call__(self) -> Tensor:
        self.graph.replay()
        return self.output
