"""Finds a dataset's files after it was linked, moved, or copied between operating systems."""

import math
import unicodedata
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from nasyolo.utils.errors import InputError
from nasyolo.utils.grouping import grouped

# File systems, archivers and editors leave files whose names start like this.
SKIPPED = (".", "__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")
# No real path has this many parts.
MAX_PARTS = 64


def files_in(folder: Path, suffixes: Collection[str], depth: float = math.inf) -> list[Path]:
    """Return the files with these suffixes, sorted. Links are followed, but never upwards or to a folder twice."""
    found, seen, waiting = [], set[Path](), deque([(folder, 1)])
    endings = tuple(suffixes)
    while waiting:
        current, level = waiting.popleft()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        _, folders, files = next(current.walk(on_error=_raise_unreadable, follow_symlinks=True))
        found += [current / name for name in files if name.lower().endswith(endings) and not name.startswith(SKIPPED)]
        for child in sorted(current / name for name in folders if level < depth and not name.startswith(SKIPPED)):
            if not child.is_symlink():
                waiting.appendleft((child, level + 1))  # real folders go before links to them
            elif not real.is_relative_to(child.resolve()):
                waiting.append((child, level + 1))
    return sorted(found)


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.")


def portable(text: str) -> PurePosixPath:
    """Parse a path that was written on any system, or copied in quotes from a file manager."""
    return PurePosixPath(text.strip().strip('"').replace("\\", "/"))


def normalise(name: str) -> str:
    """Undo differences that a person cannot see: accents stored as separate characters, and no-break spaces."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def spelling(name: str) -> str:
    """Return a key that is equal for names that Windows or macOS treat as the same."""
    return normalise(name).casefold()


class PathFinder:
    """Finds a path in whatever letter case or Unicode form it has on this disk."""

    def __init__(self) -> None:
        self._listing = cache(self._list_by_spelling)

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

    def under(self, folders: Sequence[Path], name: str) -> Path | None:
        """Look for a file in each folder, and drop leading parts of its path that no longer exist."""
        parts = portable(name).parts[-MAX_PARTS:]
        # An absolute path is tried last, because in a copied dataset it may lead to the original.
        ends = sorted((parts[start:] for start in range(len(parts))), key=lambda end: end[0] == "/")
        paths = (self(folder.joinpath(*end)) for end in ends for folder in folders)
        return next((path for path in paths if path and path.is_file()), None)

    def _list_by_spelling(self, folder: Path) -> dict[str, list[Path]]:
        with suppress(OSError):
            if real := self(folder):
                return grouped((spelling(path.name), path) for path in real.iterdir())
        return {}
