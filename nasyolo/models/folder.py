"""A trained model on disk. Nothing in it is a pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save

from nasyolo.blocks.layers import folded
from nasyolo.errors import InputError
from nasyolo.models.build import build
from nasyolo.models.detector import Detector
from nasyolo.models.onnx import to_onnx, with_metadata
from nasyolo.space import Architecture, read_architecture

FORMAT = 1
WEIGHTS, ARCHITECTURE, ONNX, METRICS = "model.safetensors", "architecture.yaml", "model.onnx", "metrics.json"


@dataclass(frozen=True)
class TrainedModel:
    architecture: Architecture
    classes: Sequence[str]
    network: Detector  # unfolded, on the CPU

    def save(self, folder: Path, *, demo: bool) -> None:
        folder.mkdir()
        tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        metadata = {"nasyolo_format": str(FORMAT), "classes": json.dumps(list(self.classes))}
        (folder / WEIGHTS).write_bytes(save(tensors, metadata))
        label = "# DEMO: trained on generated shapes.\n" * demo
        (folder / ARCHITECTURE).write_text(label + self.architecture.to_yaml(), encoding="utf-8")
        size = self.architecture.imgsz
        (folder / ONNX).write_bytes(with_metadata(to_onnx(folded(self.network), size), size, self.classes))

    @classmethod
    def load(cls, folder: Path) -> "TrainedModel":
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"{folder} is not a model folder: it has no {WEIGHTS}.")
        with safe_open(folder / WEIGHTS, "pt") as file:
            metadata = file.metadata()
        if (version := int(metadata["nasyolo_format"])) > FORMAT:
            raise InputError(f"{folder} has model format {version}, and this nasyolo reads up to {FORMAT}. Upgrade it.")
        architecture, classes = read_architecture(folder / ARCHITECTURE), json.loads(metadata["classes"])
        network = build(architecture, len(classes))
        network.load_state_dict(load_file(folder / WEIGHTS))
        return cls(architecture, classes, network.eval())
