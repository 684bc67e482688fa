"""A user's own model: weights that already detect the data's classes."""

from dataclasses import dataclass, replace
from pathlib import Path

from nasyolo.data import Dataset
from nasyolo.data.letterbox import typical_size
from nasyolo.models import METRICS
from nasyolo.models.checkpoint import Checkpoint, model_path
from nasyolo.space import Architecture
from nasyolo.space.size import DEFAULT_SIZE, Size
from nasyolo.utils.files import read_json_object


@dataclass(frozen=True)
class OwnModel:
    path: Path  # a file, or a model folder
    architecture: Architecture  # at the size that it is timed at
    square: Size | None  # for a .pt: Ultralytics scales each image to fit this, and pads it as little as it can

    @classmethod
    def of(cls, file: Path, model: str, checkpoint: Checkpoint, dataset: Dataset) -> OwnModel:
        path, form = model_path(file), checkpoint.architecture(model, DEFAULT_SIZE)
        if not checkpoint.own:
            return cls(path, replace(form, imgsz=typical_size(form.imgsz, dataset.splits["val"])), form.imgsz)
        is_int8 = read_json_object(path / METRICS).get("precision") == "int8"
        return cls(path, replace(form, precision="int8" if is_int8 else None), None)

    @property
    def name(self) -> str:
        return self.path.name


def misfit(checkpoint: Checkpoint, dataset: Dataset) -> str | None:
    """Return why these weights cannot be scored on the data as they are, or None if they can."""
    if not checkpoint.classes:
        return "names no classes"
    faults = [f"has no class '{name}'" for name in dataset.classes if name not in checkpoint.classes]
    faults += [
        f"has the class '{name}', which the data lacks" for name in checkpoint.classes if name not in dataset.classes
    ]
    return next(iter(faults), checkpoint.other_activation and f"uses {checkpoint.other_activation}")
