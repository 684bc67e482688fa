"""A model that runs in torch."""

import threading
from pathlib import Path

import numpy as np
import torch

from nasyolo.blocks.layers import folded
from nasyolo.inference.model import Model
from nasyolo.inference.torch_forward import fastest_forward
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.latency.timing import Call, Clock, cpu_clock
from nasyolo.models.folder import TrainedModel
from nasyolo.space.size import DEFAULT_SIZE
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU, choose_device, synchronise


class TorchModel(Model):
    def __init__(self, trained: TrainedModel, device: torch.device, precision: str = "fp32") -> None:
        self.trained, self.device, self._lock = trained, device, threading.Lock()
        self.classes, self.size = trained.classes, trained.architecture.imgsz
        self.batch = 1 if device.type == "cuda" else trained.architecture.recipe.batch
        self.forward = fastest_forward(folded(trained.network), device, precision, self.size)
        # Without a CUDA GPU, the ONNX file is what one ships.
        self._runtime = runtime_for(device, precision=precision) if device.type == "cuda" else runtime_for(CPU)
        self.timed_on = str(self._runtime.target)

    @classmethod
    def load(cls, path: Path, device: str | None, precision: str = "fp32") -> TorchModel:
        """`precision` is what the model was searched in. Only a GPU runs fp16."""
        trained = TrainedModel.load(path) if path.is_dir() else TrainedModel.from_checkpoint(path, DEFAULT_SIZE)
        if not trained.classes:
            raise InputError(f"{path} does not name its classes, as an Ultralytics .pt does.")
        chosen = choose_device(device)
        return cls(trained, chosen, "fp16" if precision == "fp16" and chosen != CPU else "fp32")

    def run(self, inputs: np.ndarray) -> np.ndarray:
        # One at a time, since torch has threads of its own.
        with self._lock, torch.no_grad():
            return np.concatenate(
                [self.forward(part).cpu().numpy() for part in torch.from_numpy(inputs).split(self.batch)]
            )

    @property
    def clock(self) -> Clock:
        return self._runtime.clock

    def _inference(self) -> Call:
        image = torch.rand(1, 3, *self.size, device=self._runtime.device)
        if self.device.type == "cuda":
            return lambda: (self.forward(image), synchronise(self.device))  # type: ignore[func-returns-value]
        return self._runtime.load(folded(self.trained.network), image)


class ExportedProgram(TorchModel):
    """A torch.export file that this very run has written: loading another's could run code."""

    def __init__(self, trained: TrainedModel, file: Path) -> None:
        super().__init__(trained, CPU)
        self.forward, self.batch = torch.export.load(file).module(), 1
        self.timed_on = f"the CPU, torch, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"

    @property
    def clock(self) -> Clock:
        return cpu_clock(torch.get_num_threads())

    def _inference(self) -> Call:
        return Model._inference(self)
