"""Saves and loads a model folder. Nothing in it is a pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Detector
from nasyolo.models import ARCHITECTURE, FORMAT, THRESHOLD, WEIGHTS
from nasyolo.models.build import restore
from nasyolo.models.checkpoint import Checkpoint, read_checkpoint, read_folder
from nasyolo.models.onnx import to_onnx, with_metadata
from nasyolo.models.pretrained import build_from
from nasyolo.models.tensors import save_tensors
from nasyolo.models.weights import model_of
from nasyolo.space import Architecture, Size
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import atomic_write, write_text


@dataclass(frozen=True)
class TrainedModel:
    architecture: Architecture
    classes: Sequence[str]
    network: Detector  # on the CPU. It is folded only if it was read from an export.
    conf: float | None = None  # the confidence threshold with the best F1 on the validation split
    takes_any_shape: bool = False  # an Ultralytics checkpoint, which is run with the least padding

    def save(self, folder: Path, *, demo: bool) -> None:
        label = "# DEMO: trained on generated shapes.\n" * demo
        write_text(folder / ARCHITECTURE, label + self.architecture.to_yaml())
        metadata = {"nasyolo_format": str(FORMAT), "classes": json.dumps(list(self.classes))}
        save_tensors(self.network.state_dict(), folder / WEIGHTS, metadata)

    @property
    def metadata(self) -> dict[str, Any]:
        """Return the metadata of an export, under the keys that Ultralytics' exports use."""
        size, names = list(self.architecture.imgsz), dict(enumerate(self.classes))
        standard = {"task": "detect", "stride": 32, "batch": 1, "imgsz": size, "names": names}
        # Not "model": Ultralytics makes each key an attribute of its backend, which has one of that name.
        return standard | {"nasyolo_model": self.architecture.model} | ({THRESHOLD: self.conf} if self.conf else {})

    def graph(self, dynamic_batch: bool = False) -> bytes:
        """Return the folded network as an fp32 ONNX graph."""
        return to_onnx(folded(self.network).cpu(), self.architecture.imgsz, dynamic_batch)

    def export(self, file: Path, graph: bytes | None = None) -> None:
        """Write an ONNX file with metadata. It holds `graph` if that is given, and otherwise the fp32 network."""
        with atomic_write(file) as temporary:
            temporary.write_bytes(with_metadata(graph or self.graph(), self.metadata))

    def resized(self, size: Size | None) -> TrainedModel:
        """Return the same weights at another input size. A square becomes as narrow as the model's own input."""
        own = self.architecture.imgsz
        size = size.fitted(own.width / own.height) if size else own
        return self if size == own else replace(self, architecture=replace(self.architecture, imgsz=size), conf=None)

    @classmethod
    def load_any(cls, path: Path, default_size: Size) -> TrainedModel:
        """Load a model folder, or a `.pt` or `.pth` file. If that names no classes, only its features serve."""
        checkpoint = read_checkpoint(path)
        if checkpoint.own:
            return cls._restored(checkpoint, path)
        if checkpoint.other_activation:
            raise InputError(f"{path} uses {checkpoint.other_activation}, which nasyolo cannot run.")
        architecture = checkpoint.architecture(model_of(path, list(MODELS)), default_size)
        network = build_from(checkpoint, architecture, checkpoint.classes or ("object",))
        return cls(architecture, checkpoint.classes, network.eval(), takes_any_shape=True)

    @classmethod
    def load(cls, folder: Path) -> TrainedModel:
        return cls._restored(read_folder(folder), folder)

    @classmethod
    def _restored(cls, checkpoint: Checkpoint, path: Path) -> TrainedModel:
        assert checkpoint.own
        try:
            network = restore(checkpoint.own, len(checkpoint.classes), checkpoint.tensors, checkpoint.is_folded)
        except RuntimeError:
            raise InputError(f"The weights in {path} do not fit its {ARCHITECTURE}. Was that file edited?") from None
        return cls(checkpoint.own, list(checkpoint.classes), network.eval(), checkpoint.conf)
