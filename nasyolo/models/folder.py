"""Saves and loads a model folder. Nothing in it is a pickle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Detector
from nasyolo.models import ARCHITECTURE, WEIGHTS
from nasyolo.models.build import build_from, restore
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.onnx import to_onnx, with_metadata
from nasyolo.models.weights import model_of
from nasyolo.space import Architecture, Size, read_architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import atomic_write, write_text

FORMAT = 4


def save_tensors(tensors: Mapping[str, Tensor], file: Path, metadata: dict[str, str] | None = None) -> None:
    # Python writes the bytes, so that a full disk raises OSError.
    with atomic_write(file) as temporary:
        temporary.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def load_tensors(file: Path) -> dict[str, Tensor]:
    """Read a safetensors file with no memory map, because Windows cannot replace or remove a mapped file."""
    return load_file(file, backend="pread")


@dataclass(frozen=True)
class TrainedModel:
    architecture: Architecture
    classes: Sequence[str]
    network: Detector  # unfolded, on the CPU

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
        return standard | {"nasyolo_model": self.architecture.model}

    def graph(self, dynamic_batch: bool = False) -> bytes:
        """Return the folded network as an fp32 ONNX graph."""
        return to_onnx(folded(self.network).cpu(), self.architecture.imgsz, dynamic_batch)

    def export(self, file: Path, graph: bytes | None = None) -> None:
        """Write an ONNX file with metadata. It holds `graph` if that is given, and otherwise the fp32 network."""
        with atomic_write(file) as temporary:
            temporary.write_bytes(with_metadata(graph or self.graph(), self.metadata))

    @classmethod
    def load_any(cls, path: Path, default_size: Size) -> TrainedModel:
        """Load a model folder, or a stock `.pt` or `.pth` file. If that names no classes, only its features serve."""
        if path.is_dir():
            return cls.load(path)
        checkpoint = read_checkpoint(path)
        if checkpoint.other_activation:
            raise InputError(f"{path} uses {checkpoint.other_activation}, which nasyolo cannot run.")
        architecture = checkpoint.architecture(model_of(path, list(MODELS)), default_size)
        network = build_from(checkpoint, architecture, checkpoint.classes or ("object",))
        return cls(architecture, checkpoint.classes, network.eval())

    @classmethod
    def load(cls, folder: Path) -> TrainedModel:
        if not (folder / WEIGHTS).is_file():
            raise InputError(f"{folder} is not a model folder: it has no {WEIGHTS}.")
        try:
            with safe_open(folder / WEIGHTS, "pt") as file:
                metadata = file.metadata()
            if (version := int(metadata["nasyolo_format"])) > FORMAT:
                raise InputError(f"{folder} has model format {version}, but this nasyolo reads {FORMAT}. Upgrade it.")
            classes = json.loads(metadata["classes"])
        except SafetensorError, KeyError, TypeError, ValueError:
            raise InputError(f"{folder / WEIGHTS} is damaged, or was not written by nasyolo.") from None
        architecture = read_architecture(folder / ARCHITECTURE)
        try:
            network = restore(architecture, len(classes), load_tensors(folder / WEIGHTS))
        except RuntimeError:
            raise InputError(f"The weights in {folder} do not fit its {ARCHITECTURE}. Was that file edited?") from None
        return cls(architecture, classes, network.eval())
