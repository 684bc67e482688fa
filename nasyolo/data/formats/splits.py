"""Tells from the name of a file or folder which split it holds."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from nasyolo.utils.errors import InputError
from nasyolo.utils.grouping import grouped

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
# CVAT's name for the images that were put in no subset.
CVAT_SUBSET = "default"


@lru_cache(1024)
def split_named(name: str) -> str | None:
    """Return the split that a name mentions, such as "val" for `instances_val2017`."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((split for word in reversed(words) for split, names in SPLIT_NAMES.items() if word in names), None)


def is_split_name(name: str) -> bool:
    """Return whether the name is a split's name with nothing added but a year."""
    return any(name.lower().rstrip("0123456789_-") in names for names in SPLIT_NAMES.values())


def by_split(files: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """Group files by their folders' names. A name like `test_tube` counts only if there is a training folder too."""
    folders = {file: file.relative_to(root).parts[:-1] for file in files}
    has_train = any(_first_split(names) == "train" for names in folders.values())
    return grouped(
        (_first_split(names if has_train else filter(is_split_name, names)) or "train", file)
        for file, names in folders.items()
    )


def _first_split(names: Iterable[str]) -> str | None:
    return next(filter(None, map(split_named, names)), None)


def subset_error(place: Path, name: str, count: int, fix: str) -> InputError:
    return InputError(f"{place}: the subset '{name}' holds {count:,} images that are in no split. {fix}, or remove it.")
