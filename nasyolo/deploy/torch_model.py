"""A model that runs in torch."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nasyolo.blocks.layers import folded
from nasyolo.cost.runtimes.base import runtime_for
from nasyolo.cost.timing import Call
from nasyolo.deploy.model import Model
from nasyolo.errors import InputError
from nasyolo.hardware import CPU, choose_device, memory_format, placed
from nasyolo.models.folder import TrainedModel
from nasyolo.space.size import DEFAULT_SIZE


class TorchModel(Model):
    def __init__(self, trained: TrainedModel, device: torch.device) -> None:
        self.trained, self.device, self._lock = trained, device, threading.Lock()
        self.classes, self.size = trained.classes, trained.architecture.imgsz
        self.batch, self.timed_on = trained.architecture.recipe.batch, str(runtime_for(device).target)
        deployed = placed(folded(trained.network), device)
        self.forward: Callable[[Tensor], Tensor] = deployed

    @classmethod
    def load(cls, path: Path, device: str | None) -> TorchModel:
        trained = TrainedModel.load(path) if path.is_dir() else TrainedModel.from_checkpoint(path, DEFAULT_SIZE)
        if not trained.classes:
            raise InputError(f"{path} does not name its classes, as an Ultralytics .pt does.")
        return cls(trained, choose_device(device))

    def run(self, inputs: np.ndarray) -> np.ndarray:
        # One at a time, since torch has threads of its own.
        with self._lock, torch.no_grad():
            images = torch.from_numpy(inputs).to(self.device, memory_format=memory_format(self.device))
            return self.forward(images).cpu().numpy()

    def _inference(self) -> Call:
        return runtime_for(self.device).load(folded(self.trained.network), torch.rand(1, 3, *self.size))


class ExportedProgram(TorchModel):
    """A torch.export file that this very run has written: loading another's could run code."""

    def __init__(self, trained: TrainedModel, file: Path) -> None:
        super().__init__(trained, CPU)
        self.forward, self.batch = torch.export.load(file).module(), 1
        self.timed_on = f"the CPU, torch, {torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)}"

    def _inference(self) -> Call:
        return Model._inference(self)
