"""The data that a model was trained on."""

import json
from dataclasses import dataclass
from pathlib import Path

from nasyolo.data import Dataset, read_dataset
from nasyolo.data.demo import demo_dataset
from nasyolo.errors import InputError
from nasyolo.files import read_text
from nasyolo.inference import METRICS


@dataclass(frozen=True)
class OwnData:
    """As the folder that it is or lies in tells."""

    model: Path
    path: Path | None = None
    demo: bool = False

    @classmethod
    def of(cls, model: Path) -> OwnData:
        try:
            metrics = json.loads(read_text((model if (model / METRICS).exists() else model.parent) / METRICS))
            return cls(model, demo_dataset() if metrics["demo"] else Path(metrics["data_path"]), metrics["demo"])
        except InputError, ValueError, KeyError, TypeError:
            return cls(model)

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def is_at(self, path: Path) -> bool:
        return self.path is not None and path.resolve() in (self.path.resolve(), self.path.resolve().parent)

    def read(self, given: Path | None) -> Dataset:
        if (path := given or (self.path if self.exists else None)) is None:
            raise InputError(f"The data that {self.model} was trained on cannot be found. Pass --data.")
        # On its own data the model must be scored on the same held-out images as in training.
        return read_dataset(path, to_train=self.is_at(path))
