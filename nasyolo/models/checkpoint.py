"""Reads the tensors of a model folder, or of a `.pt` or `.pth` file without running anything in it."""

import json
import pickletools
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from nasyolo.families.activations import ACTIVATIONS, SILU
from nasyolo.models import ARCHITECTURE, FORMAT, METRICS, WEIGHTS
from nasyolo.models.tensors import load_tensors
from nasyolo.space import Architecture, Recipe, Size, parse_space, read_architecture
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_json_object, require_file

# The key under which a .pt that we export for Ultralytics describes its network.
OURS = "nasyolo"
ACTIVATION_MODULE = "torch.nn.modules.activation."
MAX_BYTES, MAX_PICKLE_BYTES, MAX_GROWTH, MAX_NAME_LENGTH = 2 << 30, 2 << 20, 2, 200
# The globals that a pickle may call. Torch allows more, such as `bytearray`, with which a tiny file can fill memory.
ALLOWED_GLOBALS = re.compile(
    r"torch\._utils\._rebuild_(tensor_v2|parameter(_with_state)?)|torch\.(\w+Storage|Size|device|b?float\d+|u?int\d+|bool)"
    r"|collections\.(OrderedDict|Counter)|builtins\.(set|complex)|_codecs\.encode"
)


class _Placeholder:
    """Replaces every other class and function that a pickle names. It only keeps the state that it is given."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.state: object = None

    def __setstate__(self, state: object) -> None:
        self.state = state


def _placeholder(name: str, activations: set[str]) -> type[_Placeholder]:
    """Return the class to load in place of this one. That of an activation adds what it stands for to the set."""

    class Activation(_Placeholder):
        def __setstate__(self, state: object) -> None:
            title = name.removeprefix(ACTIVATION_MODULE)
            key = next((key for key, kind in ACTIVATIONS.items() if kind.title == title), None)
            is_same = key and all(_entry(state, option) == value for option, value in ACTIVATIONS[key].options)
            activations.add(key if key and is_same else title + " with other settings" * bool(key))

    return Activation if name.startswith(ACTIVATION_MODULE) else _Placeholder


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    # Ultralytics' files record these two. They are empty for other files.
    classes: tuple[str, ...]
    size: Size | None
    activation: str = SILU
    other_activation: str | None = None  # in words, if the file has one that we lack, or several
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
    own, conf = read_architecture(folder / ARCHITECTURE), _entry(read_json_object(folder / METRICS), "threshold")
    return _ours(own, load_tensors(folder / WEIGHTS), classes, _entry(conf, "conf"), is_folded=False)


def _read_export(content: Any, path: Path) -> Checkpoint:
    match content:
        case {"format": int(version), "architecture": str(text), "classes": list(classes), "state": dict(state)}:
            _require_format(version, path)
            tensors = dict(_tensors(state, "", set()))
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
    require_file(path, MAX_BYTES)
    activations: set[str] = set()
    try:
        used = _globals_in(path)
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if not all(name in unsafe or ALLOWED_GLOBALS.fullmatch(name) for name in used):
            raise ValueError(used)
        with torch.serialization.safe_globals([(_placeholder(name, activations), name) for name in unsafe]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a damaged pickle can raise anything
        raise InputError(
            f"{path}: this is not a PyTorch checkpoint that can be read safely, or it is cut short."
        ) from None
    if ours := _entry(content, OURS):
        return _read_export(ours, path)
    imgsz = _entry(_entry(content, "train_args"), "imgsz")
    if isinstance(content, dict):
        content = next((content[key] for key in ("ema", "model") if content.get(key) is not None), content)
    names = _entry(getattr(content, "state", None), "names")
    names = _by_label(names, path) if isinstance(names, dict) else names
    tensors = dict(_tensors(content, "", set()))
    if sum(tensor.numel() for tensor in tensors.values()) > MAX_GROWTH * path.stat().st_size:
        raise InputError(f"{path}: its tensors claim more values than the file holds.")
    is_known = len(activations) <= 1 and activations <= ACTIVATIONS.keys()
    titles = sorted(ACTIVATIONS[name].title if name in ACTIVATIONS else name for name in activations)
    return Checkpoint(
        {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()},
        tuple(str(name).strip() for name in names if isinstance(name, str | int)) if isinstance(names, list) else (),
        Size.holding(imgsz) if isinstance(imgsz, int) and imgsz > 0 else None,
        min(activations, default=SILU) if is_known else SILU,
        None if is_known else " and ".join(titles),
    )


def _by_label(names: dict[object, object], path: Path) -> list[object]:
    """Return the class names sorted by label, which need not be the dict's order."""
    by_key = {str(key): name for key, name in names.items() if isinstance(key, int | str)}
    if by_key.keys() != {str(label) for label in range(len(names))}:
        raise InputError(f"{path}: the ids of its class names do not run from 0 to {len(names) - 1}.")
    return [by_key[str(label)] for label in range(len(names))]


def _entry(content: object, key: str) -> object:
    return content.get(key) if isinstance(content, dict) else None


def _globals_in(path: Path) -> set[str]:
    """Return the globals that the file's pickle names. An archive that would unpack to a large size is refused."""
    with zipfile.ZipFile(path) as archive:
        [pickled] = [member for member in archive.infolist() if member.filename.lower().endswith("/data.pkl")]
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_GROWTH * path.stat().st_size or pickled.file_size > MAX_PICKLE_BYTES:
            raise ValueError(unpacked)
        steps = pickletools.genops(archive.read(pickled))
        names = {str(argument).replace(" ", ".") for step, argument, _ in steps if step.name == "GLOBAL"}
    return {name.replace("__builtin__.", "builtins.") for name in names}


def _tensors(item: Any, name: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """Yield every tensor with its dotted name. A container that is referenced several times is visited once."""
    if isinstance(item, Tensor):
        yield name, item.detach()
    elif id(item) not in seen and len(name) < MAX_NAME_LENGTH:
        seen.add(id(item))
        for part in ("_parameters", "_buffers", "_modules") if isinstance(item, _Placeholder) else ():
            if isinstance(members := _entry(getattr(item, "state", None), part), dict):
                yield from _tensors(members, name, seen)
        for key, value in item.items() if isinstance(item, dict) else ():
            if isinstance(key, str):
                yield from _tensors(value, f"{name}.{key}" if name else key or ".", seen)
