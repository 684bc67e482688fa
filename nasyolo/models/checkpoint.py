"""Reads the tensors of a `.pt` or `.pth` file without running anything in it."""

import pickle
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nasyolo.errors import InputError
from nasyolo.space import Size

ACTIVATIONS = "torch.nn.modules.activation."
SILU = f"{ACTIVATIONS}SiLU"


class _Inert:
    """Stands in for every class and function that a pickle names. It only keeps the state it is given."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.state: object = None

    def __setstate__(self, state: object) -> None:
        self.state = state


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    # Where the file tells them, as Ultralytics' do.
    classes: tuple[str, ...]
    size: Size | None
    other_activation: str | None  # than the stock models' SiLU


def read_checkpoint(path: Path) -> Checkpoint:
    """Of a pickled model, a training checkpoint, or a bare state dict."""
    if not path.is_file():
        raise InputError(f"{path}: no such weights file. --weights takes coco, none or a .pt or .pth file.")
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in named]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, ValueError, EOFError, OSError):
        raise InputError(
            f"{path}: this is not a PyTorch checkpoint that can be read safely, or it is cut short."
        ) from None
    imgsz = _entry(_entry(content, "train_args"), "imgsz")
    if isinstance(content, dict):
        content = next((content[key] for key in ("ema", "model") if content.get(key) is not None), content)
    names = _entry(getattr(content, "state", None), "names")
    names = list(names.values()) if isinstance(names, dict) else names
    return Checkpoint(
        {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in _tensors(content, "")},
        tuple(str(name).strip() for name in names) if isinstance(names, list) else (),
        Size.holding(imgsz) if isinstance(imgsz, int) and imgsz > 0 else None,
        next((name.removeprefix(ACTIVATIONS) for name in named if name.startswith(ACTIVATIONS) and name != SILU), None),
    )


def _entry(content: object, key: str) -> object:
    return content.get(key) if isinstance(content, dict) else None


def _tensors(item: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(item, Tensor):
        yield name, item.detach()
    elif isinstance(item, _Inert) and isinstance(state := getattr(item, "state", None), dict):
        for part in ("_parameters", "_buffers", "_modules"):
            yield from _tensors(state.get(part), name)
    elif isinstance(item, dict) and name.count(".") < 16:
        for key, value in item.items():
            yield from _tensors(value, f"{name}.{key}" if name else str(key))
