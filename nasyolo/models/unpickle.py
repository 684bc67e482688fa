"""Reads a `.pt` or `.pth` file without running anything in it."""

import pickletools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_file

MAX_BYTES, MAX_PICKLE_BYTES, MAX_GROWTH, MAX_NAME_LENGTH = 2 << 30, 2 << 20, 2, 200
# The globals that a pickle may call. Torch allows more, such as `bytearray`, with which a tiny file can fill memory.
ALLOWED_GLOBALS = re.compile(
    r"torch\._utils\._rebuild_(tensor_v2|parameter(_with_state)?)|torch\.(\w+Storage|Size|device|b?float\d+|u?int\d+|bool)"
    r"|collections\.(OrderedDict|Counter)|builtins\.(set|complex)|_codecs\.encode"
)
SAVE_AGAIN = "Load it where it was made, and save the model with `YOLO.save` or its `state_dict()` with `torch.save`."


class Placeholder:
    """Replaces every other class and function that a pickle names. It only keeps the state that it is given."""

    kind = ""  # the full name of what it replaces
    state: object = None

    def __init__(self, *args: object, **kwargs: object) -> None:
        """Ignore the arguments."""

    def __setstate__(self, state: object) -> None:
        self.state = state


def unpickle(path: Path) -> Any:
    require_file(path, MAX_BYTES)
    used = set[str]()
    try:
        used = _globals_in(path)
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if not _needs_dill(used) and all(name in unsafe or ALLOWED_GLOBALS.fullmatch(name) for name in used):
            placeholders = [(type("Placeholder", (Placeholder,), {"kind": name}), name) for name in unsafe]
            with torch.serialization.safe_globals(list(placeholders)):
                return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a damaged pickle can raise anything
        pass
    if _needs_dill(used):
        raise InputError(f"{path} was saved with dill, and reading it would run its code. {SAVE_AGAIN}")
    if any(name.startswith("__torch__") for name in used):
        raise InputError(f"{path} is a TorchScript export, which cannot train. Give the .pt that it was made from.")
    raise InputError(f"{path}: this is not a PyTorch checkpoint that can be read safely, or it is cut short.")


def entry(content: object, key: str) -> Any:
    """Return an item of a dict or an attribute of a pickled object, or None."""
    content = content.state if isinstance(content, Placeholder) else content
    return content.get(key) if isinstance(content, dict) else None


def members(item: Any, name: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Tensor | Placeholder]]:
    """Yield every tensor and module with its dotted name. One that is referenced several times is visited once."""
    seen = set() if seen is None else seen
    if isinstance(item, Tensor):
        yield name, item.detach()
    elif id(item) not in seen and len(name) < MAX_NAME_LENGTH:
        seen.add(id(item))
        if isinstance(item, Placeholder) and isinstance(entry(item, "_modules"), dict):
            yield name, item
            for part in ("_parameters", "_buffers", "_modules"):
                if isinstance(inner := entry(item, part), dict):
                    yield from members(inner, name, seen)
        for key, value in item.items() if isinstance(item, dict) else ():
            if isinstance(key, str):
                yield from members(value, f"{name}.{key}" if name else key or ".", seen)


def _needs_dill(used: set[str]) -> bool:
    return any(name.startswith("dill.") for name in used)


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
