"""Reads the tensors of a `.pt` or `.pth` file without running anything in it."""

import pickle
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nasyolo.errors import InputError


class _Inert:
    """Stands in for every class and function that a pickle names. It only keeps the state it is given."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.state: object = None

    def __setstate__(self, state: object) -> None:
        self.state = state


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The state dict of a pickled model, of a training checkpoint, or of a bare state dict."""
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
    if isinstance(content, dict):
        content = next((content[key] for key in ("ema", "model") if content.get(key) is not None), content)
    return {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in _tensors(content, "")}


def _tensors(item: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(item, Tensor):
        yield name, item.detach()
    elif isinstance(item, _Inert) and isinstance(state := getattr(item, "state", None), dict):
        for part in ("_parameters", "_buffers", "_modules"):
            yield from _tensors(state.get(part), name)
    elif isinstance(item, dict) and name.count(".") < 16:
        for key, value in item.items():
            yield from _tensors(value, f"{name}.{key}" if name else str(key))
