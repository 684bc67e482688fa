"""Finding a dataset's files after it has been linked, moved, or carried between operating systems."""

import math
import os
import unicodedata
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

from nasyolo.utils.errors import InputError

# How the names begin of what file systems, archivers and editors leave about.
LITTER = (".", "__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")
# No real path is as deep.
MAX_PARTS = 64


def files_in(folder: Path, suffixes: Collection[str], depth: float = math.inf) -> list[Path]:
    """Sorted, down to that many levels. Links are followed, but into no folder twice and never upwards."""
    found, seen, waiting = [], set[Path](), deque([(folder, 1)])
    endings = tuple(suffixes)
    while waiting:
        current, level = waiting.popleft()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        for entry in _contents(current):
            if not _is_folder(entry):
                if entry.name.lower().endswith(endings):
                    found.append(current / entry.name)
            elif level < depth and not entry.is_symlink():
                waiting.appendleft((current / entry.name, level + 1))  # a folder's own name goes before its aliases
            elif level < depth and not real.is_relative_to((current / entry.name).resolve()):
                waiting.append((current / entry.name, level + 1))
    return sorted(found)


def _contents(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((each for each in entries if not each.name.startswith(LITTER)), key=lambda each: each.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.") from None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a link to itself
        return entry.is_dir()
    return False


def portable(text: str) -> PurePosixPath:
    """A path as it may be written on any system, or copied from its file manager in quotes."""
    return PurePosixPath(text.strip().strip('"').replace("\\", "/"))


def spelling(name: str) -> str:
    """The same for names that Windows or macOS take for one."""
    return unicodedata.normalize("NFC", name).casefold()


class PathFinder:
    """Finds a path under whatever case or Unicode form it has on this disk."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, path: Path) -> Path | None:
        if len(path.parts) > 2 * MAX_PARTS:
            return None
        with suppress(OSError):  # a name too long to exist
            if path.exists():
                return path
        matches = self._listing(path.parent).get(spelling(path.name), []) if path.name else []
        if len(matches) > 1:
            raise InputError(f"{path} could be {matches[0].name} or {matches[1].name}. Rename one.")
        return matches[0] if matches else None

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with suppress(OSError):
                for path in real.iterdir() if (real := self(folder)) else ():
                    listing.setdefault(spelling(path.name), []).append(path)
        return self._listings[folder]
