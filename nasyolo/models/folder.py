"""A trained model on disk. Nothing in it is a pickle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
from nasyolo.utils.files import staged, write_text

FORMAT = 2


def save_tensors(tensors: Mapping[str, Tensor], file: Path, facts: dict[str, str] | None = None) -> None:
    # Written by Python, so that a full disk is an OSError.
    with staged(file) as draft:
        draft.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, facts))


def load_tensors(file: Path) -> dict[str, Tensor]:
    """Read and not mapped, because Windows cannot replace or remove a file while a tensor maps it."""
    return load_file(file, backend="pread")


@dataclass(frozen=True)
class TrainedModel:
    architecture: Architecture
    classes: Sequence[str]
    network: Detector  # unfolded, on the CPU

    def save(self, folder: Path, *, demo: bool) -> None:
        label = "# DEMO: trained on generated shapes.\n" * demo
        write_text(folder / ARCHITECTURE, label + self.architecture.to_yaml())
        facts = {"nasyolo_format": str(FORMAT), "classes": json.dumps(list(self.classes))}
        save_tensors(self.network.state_dict(), folder / WEIGHTS, facts)

    def export(self, file: Path, graph: bytes | None = None) -> None:
        """As ONNX: that graph of it, or else the fp32 one."""
        size = self.architecture.imgsz
        with staged(file) as draft:
            draft.write_bytes(with_metadata(graph or to_onnx(folded(self.network), size), size, self.classes))

    @classmethod
    def from_checkpoint(cls, path: Path, usual_size: Size) -> TrainedModel:
        """A stock model as it is. Where the file names no classes it has none, and only its features are of use."""
        checkpoint = read_checkpoint(path)
        if checkpoint.other_activation:
            raise InputError(f"{path} uses {checkpoint.other_activation}, and nasyolo runs only the stock SiLU.")
        architecture = Architecture(model=model_of(path, list(MODELS)), imgsz=checkpoint.size or usual_size)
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
