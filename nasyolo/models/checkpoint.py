"""Reads the weights in a model folder, or in a `.pt` or `.pth` file."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from nasyolo.families.activations import SILU
from nasyolo.models import ARCHITECTURE, FORMAT, LUMA, METRICS, WEIGHTS
from nasyolo.models.modules import activation_of, require_stock
from nasyolo.models.tensors import load_tensors
from nasyolo.models.unfuse import FUSED_BIAS, with_norms
from nasyolo.models.unpickle import MAX_GROWTH, Placeholder, entry, members, unpickle
from nasyolo.space import Architecture, Recipe, Size, parse_space, read_architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_json_object

# The key under which a .pt that we export for Ultralytics describes its network.
OURS = "nasyolo"
STEM = "model.0.conv.weight"  # the first conv of Ultralytics' networks


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    # Ultralytics' files record these two. They are empty for other files.
    classes: tuple[str, ...]
    size: Size | None
    activation: str = SILU
    other_activation: str | None = None  # in words, if the file has one that we lack, or several
    is_fused: bool = False  # its BatchNorms only hold the convs' biases
    uses_nms: bool = True  # false if it was trained with `nms=False`
    # Only nasyolo's own files have these.
    own: Architecture | None = None
    conf: float | None = None
    is_folded: bool = False

    def architecture(self, model: str, default_size: Size) -> Architecture:
        """Return the architecture that these weights were trained in."""
        size, activation = self.size or default_size, self.activation
        form = self.own or Architecture(model=model, imgsz=size)
        return replace(form, activation=activation, stock_activation=activation, recipe=Recipe())


def weights_file(path: Path) -> Path:
    return path / WEIGHTS if path.is_dir() else path


def model_path(weights: Path) -> Path:
    """Return what the user calls these weights: their model folder, or the file itself."""
    return weights.parent if weights.name == WEIGHTS else weights


def read_folder(folder: Path) -> Checkpoint:
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder} is not a model folder: it has no {WEIGHTS}.")
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            metadata = file.metadata()
        _require_format(int(metadata["nasyolo_format"]), folder)
        classes = tuple(json.loads(metadata["classes"]))
    except SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{folder / WEIGHTS} is damaged, or was not written by nasyolo.") from None
    own, conf = read_architecture(folder / ARCHITECTURE), entry(read_json_object(folder / METRICS), "threshold")
    return _ours(own, load_tensors(folder / WEIGHTS), classes, entry(conf, "conf"), is_folded=False)


def _read_export(content: Any, path: Path) -> Checkpoint:
    match content:
        case {"format": int(version), "architecture": str(text), "classes": list(classes), "state": dict(state)}:
            _require_format(version, path)
            tensors = {name: item for name, item in members(state) if isinstance(item, Tensor)}
            return _ours(parse_space(text).first(), tensors, (*map(str, classes),), content.get("conf"), is_folded=True)
    raise InputError(f"{path} is damaged. Export it again.")


def _ours(
    own: Architecture, tensors: dict[str, Tensor], classes: tuple[str, ...], conf: object, *, is_folded: bool
) -> Checkpoint:
    threshold = conf if isinstance(conf, float) and 0 < conf < 1 else None
    return Checkpoint(tensors, classes, own.imgsz, own.activation, own=own, conf=threshold, is_folded=is_folded)


def _require_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has model format {version}, but this nasyolo reads {FORMAT}. Upgrade it.")


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a model folder, a pickled model, a training checkpoint, or a bare state dict."""
    if model_path(path).is_dir():
        return read_folder(model_path(path))
    if not path.is_file():
        raise InputError(f"{path}: no such weights. --weights takes coco, none, a model folder or a .pt or .pth file.")
    if ours := entry(content := unpickle(path), OURS):
        return _read_export(ours, path)
    imgsz, nms = (entry(entry(content, "train_args"), key) for key in ("imgsz", "nms"))
    if isinstance(content, dict):
        content = next((content[key] for key in ("ema", "model") if content.get(key) is not None), content)
    names = entry(content, "names") if isinstance(content, Placeholder) else None
    names = _by_label(names, path) if isinstance(names, dict) else names
    found = list(members(content))
    require_stock(modules := {name: item for name, item in found if isinstance(item, Placeholder)}, path)
    tensors = {name: item for name, item in found if isinstance(item, Tensor)}
    if sum(tensor.numel() for tensor in tensors.values()) > MAX_GROWTH * path.stat().st_size:
        raise InputError(f"{path}: its tensors claim more values than the file holds.")
    tensors = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    is_fused = any(name.endswith(FUSED_BIAS) for name in tensors)
    return Checkpoint(
        _for_rgb(with_norms(tensors) if is_fused else tensors, path),
        tuple(str(name).strip() for name in names if isinstance(name, str | int)) if isinstance(names, list) else (),
        Size.holding(imgsz) if isinstance(imgsz, int) and imgsz > 0 else None,
        *activation_of(modules),
        is_fused=is_fused,
        uses_nms=nms is not False,
    )


def _for_rgb(tensors: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Let a grey-scale model's first conv turn RGB into grey."""
    match tensors[STEM].shape if STEM in tensors else ():
        case [_, 1, _, _]:
            return tensors | {STEM: tensors[STEM] * torch.tensor(LUMA).view(3, 1, 1)}
        case [_, channels, _, _] if channels != 3:
            raise InputError(f"{path} takes images of {channels} channels, and nasyolo reads only grey and RGB ones.")
    return tensors


def _by_label(names: dict[object, object], path: Path) -> list[object]:
    """Return the class names sorted by label, which need not be the dict's order."""
    by_key = {str(key): name for key, name in names.items() if isinstance(key, int | str)}
    if by_key.keys() != {str(label) for label in range(len(names))}:
        raise InputError(f"{path}: the ids of its class names do not run from 0 to {len(names) - 1}.")
    return [by_key[str(label)] for label in range(len(names))]
