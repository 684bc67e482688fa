"""Runs a folded network in torch."""

import copy
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Detector
from nasyolo.inference.model import Model
from nasyolo.models.folder import TrainedModel
from nasyolo.space.size import DEFAULT_SIZE, Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU, choose_device, memory_format, move_model

Forward = Callable[[Tensor], Tensor]
WARM_UP_RUNS = 3


def torch_forward(deployed: Detector, device: torch.device, precision: str, graph_size: Size | None = None) -> Forward:
    """Return a function from fp32 images to fp32 output. Boxes are decoded in fp32, since fp16 is too coarse.

    With `graph_size` it replays a CUDA graph: it takes one image of that size, and each call overwrites the output.
    """
    decoder = move_model(copy.deepcopy(deployed), device)
    dtype = torch.float16 if precision == "fp16" else torch.float32
    body = decoder if dtype == torch.float32 else copy.deepcopy(decoder).to(dtype)

    @torch.no_grad()
    def forward(images: Tensor) -> Tensor:
        maps = body.maps(images.to(device, dtype, memory_format=memory_format(device)))
        return decoder.decode([level.float() for level in maps])

    return _GraphedForward(forward, graph_size, device) if graph_size else forward


class _GraphedForward:
    """Replays a forward pass as a CUDA graph. Without one, Python's overhead is most of the latency."""

    def __init__(self, forward: Forward, size: Size, device: torch.device) -> None:
        # The graph holds only the addresses of the weights and the image, so we keep them alive.
        self.forward, self.image = forward, torch.zeros(1, 3, *size, device=device)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_RUNS):
                    forward(self.image)
            with torch.cuda.graph(self.graph, stream=stream):
                self.output = forward(self.image)

    def __call__(self, image: Tensor) -> Tensor:
        with torch.cuda.device(self.image.device):
            self.image.copy_(image)
            self.graph.replay()
        return self.output


def to_numpy(forward: Forward, batch_size: int) -> Callable[[np.ndarray | Tensor], np.ndarray]:
    """Wrap a forward function for `Model`: it then takes any number of images, and returns an array."""
    lock = threading.Lock()  # torch has threads of its own, so callers take turns

    def run(inputs: np.ndarray | Tensor) -> np.ndarray:
        with lock, torch.no_grad():
            return np.concatenate([forward(part).cpu().numpy() for part in torch.as_tensor(inputs).split(batch_size)])

    return run


class TorchModel(Model):
    def __init__(
        self, trained: TrainedModel, device: torch.device, precision: str, *, graphed: bool = False, rect: bool = False
    ) -> None:
        architecture, batch_size = trained.architecture, 1 if graphed or rect else trained.architecture.recipe.batch
        self.deployed, self.device, self.precision = folded(trained.network), device, precision
        self.forward = torch_forward(self.deployed, device, precision, architecture.imgsz if graphed else None)
        run = to_numpy(self.forward, batch_size)
        super().__init__(run, architecture.model, trained.classes, architecture.imgsz, batch_size, trained.conf, rect)


def load_trained(path: Path) -> TrainedModel:
    if not path.exists() or path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is not a model folder or an Ultralytics .pt.")
    if not (trained := TrainedModel.load_any(path, DEFAULT_SIZE)).classes:
        raise InputError(f"{path} does not name its classes. Give a model folder or an Ultralytics .pt.")
    return trained


def load_torch(path: Path, device_name: str | None, searched_precision: str, size: Size | None) -> TorchModel:
    trained, device = load_trained(path).resized(size), choose_device(device_name)
    precision = "fp16" if searched_precision == "fp16" and device != CPU else "fp32"
    rect = trained.takes_any_shape and trained.architecture.imgsz.is_square
    return TorchModel(trained, device, precision, graphed=device.type == "cuda" and not rect, rect=rect)
