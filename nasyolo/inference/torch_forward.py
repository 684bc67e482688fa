"""Runs a folded network in torch. Timing, scoring and `predict` share this, so that they measure the same thing."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.space import Size
from nasyolo.utils.hardware import memory_format, placed

Forward = Callable[[Tensor], Tensor]
WARM_UP_RUNS = 3


def torch_forward(deployed: Detector, device: torch.device, precision: str) -> Forward:
    """It takes and gives fp32. Boxes are decoded in fp32 too, as in our ONNX files, since fp16 is too coarse."""
    decoder = placed(copy.deepcopy(deployed), device)
    dtype = torch.float16 if precision == "fp16" else torch.float32
    body = decoder if dtype == torch.float32 else copy.deepcopy(decoder).to(dtype)

    @torch.no_grad()
    def forward(images: Tensor) -> Tensor:
        maps = body.maps(images.to(device, dtype, memory_format=memory_format(device)))
        return decoder.decode([level.float() for level in maps])

    return forward


def fastest_forward(deployed: Detector, device: torch.device, precision: str, size: Size) -> Forward:
    """On CUDA it takes one image at a time, and its output holds only until the next call."""
    forward = torch_forward(deployed, device, precision)
    return _Replayed(forward, torch.zeros(1, 3, *size, device=device)) if device.type == "cuda" else forward


class _Replayed:
    """As a CUDA graph, or Python's overhead would be most of the time."""

    def __init__(self, forward: Forward, image: Tensor) -> None:
        # The graph holds only the addresses of these, so they must outlive it.
        self.forward, self.image = forward, image
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(image.device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_RUNS):
                    forward(image)
            with torch.cuda.graph(self.graph, stream=stream):
                self.output = forward(image)

    def __call__(self, image: Tensor) -> Tensor:
        with torch.cuda.device(self.image.device):
            self.image.copy_(image)
            self.graph.replay()
        return self.output
