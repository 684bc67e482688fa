"""What a format's reader hands over, and the conventions that the formats share."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nasyolo.data.findings import Findings
from nasyolo.data.lookup import Finder
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text

MOST_BOXES, MOST_LABEL_BYTES, MOST_LIST_BYTES = 50_000, 8 << 20, 256 << 20
MOST_LINES = 3_000_000
UNLABELLED = "Images with no label file, counted as background"
# What CVAT calls the images that were put in no subset.
CVAT_SUBSET = "default"
SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


class Box(NamedTuple):
    label: int
    corners: Sequence[float]  # left, top, right, bottom
    number: object  # of its line, annotation or object
    ignored: bool = False


@dataclass
class Entry:
    image: Path
    labels_file: Path
    boxes: list[Box] = field(default_factory=list)
    normalised: bool = False  # corners are shares of the image's sides, not pixels
    stated_size: tuple[object, object] = (None, None)  # width and height, as the labels have them
    numbered: str = "line"  # what the boxes' numbers count

    def place(self, number: object) -> str:
        return f"{self.labels_file}, {self.numbered} {number}"


@dataclass
class Listing:
    classes: list[str]
    splits: dict[str, list[Entry]]
    findings: Findings = field(default_factory=Findings)


@lru_cache(1024)
def split_named(name: str) -> str | None:
    """The split that a file or folder's name stands for, as in `instances_val2017`."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((split for word in reversed(words) for split, names in SPLIT_NAMES.items() if word in names), None)


def split_among(names: Iterable[str]) -> str | None:
    return next(filter(None, map(split_named, names)), None)


def by_split(files: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """By the names of their folders. Beside no training folder, one such as `test_tube` is no split."""
    folders = {file: file.relative_to(root).parts[:-1] for file in files}
    is_split = any(split_among(own) == "train" for own in folders.values())
    splits: dict[str, list[Path]] = {}
    for file, own in folders.items():
        splits.setdefault(split_among(own if is_split else filter(is_split_name, own)) or "train", []).append(file)
    return splits


def is_split_name(name: str) -> bool:
    """That and nothing else, but for a year."""
    return any(name.lower().rstrip("0123456789_-") in names for names in SPLIT_NAMES.values())


def other_subset(place: Path, name: str, images: int, remedy: str) -> InputError:
    return InputError(
        f"{place}: the subset '{name}' holds {images:,} images that are in no split. {remedy}, or remove it."
    )


def rows_of(file: Path, most_bytes: int) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    if (text := read_text(file, most_bytes)).count("\n") > MOST_LINES:
        raise InputError(f"{file}: a text file may have at most {MOST_LINES:,} lines.")
    return [(number, row) for number, line in enumerate(text.split("\n"), 1) if (row := line.strip())]


def label_rows(entry: Entry, find: Finder, findings: Findings) -> list[tuple[int, str]]:
    """Of an image that has a text file to itself."""
    with findings:
        if (file := find(entry.labels_file)) is None:
            findings.flaws[UNLABELLED].append(str(entry.image))
            return []
        entry.labels_file, rows = file, rows_of(file, MOST_LABEL_BYTES)
        limit_boxes(len(rows), file)
        return rows
    return []


def limit_boxes(count: int, place: object) -> None:
    if count > MOST_BOXES:
        raise InputError(f"{place}: an image may have at most {MOST_BOXES:,} boxes.")


def numbers(words: Iterable[object], place: str) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(str(word)))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise InputError(f"{place}: expected a number, found '{str(word)[:40]}'.")
    return values


def around_rotated(corners: Sequence[float], degrees: object, place: str) -> Sequence[float]:
    """CVAT writes a rotated box as it was before the rotation about its centre, with the angle beside it."""
    if not degrees or not (angle := math.radians(numbers([degrees], f"{place}, rotation")[0])):
        return corners
    left, top, right, bottom = corners
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down
