"""What a format's reader hands over, and the conventions that the formats share."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nasyolo.errors import InputError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


class Box(NamedTuple):
    label: int
    corners: Sequence[float]  # left, top, right, bottom
    ignored: bool = False


@dataclass
class Entry:
    image: Path
    labels_file: Path
    boxes: list[Box] = field(default_factory=list)
    normalised: bool = False  # corners are shares of the image's sides, not pixels
    stated_size: tuple[object, object] = (None, None)  # width and height, as the labels have them


@dataclass
class Listing:
    classes: list[str]
    splits: dict[str, list[Entry]]
    problems: list[str] = field(default_factory=list)


def split_named(name: str) -> str | None:
    """The split that a file or folder's name stands for, as in `instances_val2017`."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((split for word in reversed(words) for split, names in SPLIT_NAMES.items() if word in names), None)


def files_in(folder: Path, suffixes: set[str], patterns: Iterable[str] = ("**/*",)) -> list[Path]:
    """Sorted, and without the hidden files that file managers and editors leave about."""
    found = {path for pattern in patterns for path in folder.glob(pattern) if path.suffix.lower() in suffixes}
    depth = len(folder.parts)
    return sorted(path for path in found if not any(p.startswith((".", "__MACOSX")) for p in path.parts[depth:]))


def numbers(words: Iterable[object], place: str) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(str(word)))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise InputError(f"{place}: expected a number, found '{word}'.")
    return values
