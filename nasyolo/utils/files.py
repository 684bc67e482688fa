"""Chooses where nasyolo's files go, and writes each one completely or not at all."""

import hashlib
import itertools
import json
import os
import shlex
import shutil
import stat
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from nasyolo.utils.errors import InputError

LOCK = ".lock"
# Temporary files start with this, so that none is mistaken for a user's file.
HIDDEN = ".nasyolo-"
# A temporary name ends with this many characters of the target's name, to fit the file system's limit.
KEPT_NAME_LENGTH = 48


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("NASYOLO_CACHE") or user_cache_path("nasyolo")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic_write(target: Path, *, new: bool = False) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder. It is renamed to `target` only if the block succeeds.

    With `new`, anything that has appeared at `target` in the meantime is kept, and an error is raised.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.parent / f"{HIDDEN}{uuid.uuid4().hex[:8]}-{target.name[-KEPT_NAME_LENGTH:]}"
    try:
        yield temporary
        if new:
            require_new(target, is_folder=temporary.is_dir())
        if new and temporary.is_file():
            target.touch(exist_ok=False)  # if two runs passed the check together, one fails here
        temporary.replace(target)
    except OSError as error:
        error.filename = error.filename or str(target)  # a failed write names no file
        raise
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


def is_taken(folder: Path) -> bool:
    return folder.is_file() or any(folder.glob("[!.]*"))


def require_new(out: Path | None, *, is_folder: bool = False, option: str = "--out") -> None:
    """Raise if `out` exists. With `is_folder`, an empty folder is allowed."""
    if out and out.exists(follow_symlinks=False) and not (is_folder and out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists and is never overwritten. Give {option} a new name.")


@contextmanager
def reserve_folder(folders: Iterable[Path]) -> Iterator[Path]:
    """Reserve and yield the first folder that is empty and that no other run has reserved."""
    for folder in folders:
        with suppress(FileExistsError):
            folder.mkdir(parents=True, exist_ok=True)
            if not is_taken(folder):
                (claim := folder / f"{HIDDEN}claim").touch(exist_ok=False)
                if not is_taken(folder):  # another run may have finished since the first check
                    break
                claim.unlink()
    else:
        raise InputError(f"{folder} already exists and is never overwritten. Give --out a new name.")
    try:
        yield folder
    finally:
        claim.unlink()


def refuse_inside(folders: Iterable[Path], out: Path, option: str = "--out", what: str = "the dataset") -> None:
    for folder in folders:
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"{out} lies inside {what} ({folder}), which nasyolo never writes to. "
                f"Run from another folder, or pass {option}."
            )


def refuse_writing_near(data: Path, out: Path, made_from_it: Path) -> None:
    """Raise if `out` is in the dataset's folder, unless that is a project folder that holds `made_from_it` too."""
    root = (data if data.is_dir() else data.parent).resolve()
    if data.exists() and not made_from_it.resolve().is_relative_to(root):
        refuse_inside([root], out)


def remove_temporary_files(folder: Path) -> None:
    """Delete the temporary files that a killed process left. No other process may be writing in the folder."""
    for temporary in filter(Path.is_file, folder.rglob(f"{HIDDEN}{'[0-9a-f]' * 8}-*")):
        temporary.unlink()


def write_text(path: Path, text: str, *, new: bool = False) -> None:
    with atomic_write(path, new=new) as temporary:
        temporary.write_text(text, encoding="utf-8")


def require_file(path: Path, max_bytes: int) -> None:
    """Raise unless this is a plain file within the size limit. A pipe or a device could be read forever."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: this is not a plain file.")
    if status.st_size > max_bytes:
        raise InputError(f"{path}: such a file may hold at most {max_bytes >> 20:,} MiB.")


def read_text(path: Path, max_bytes: int = 64 << 20) -> str:
    require_file(path, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, or an empty dict if the file is missing or damaged."""
    with suppress(InputError, ValueError):
        if isinstance(content := json.loads(read_text(path)), dict):
            return content
    return {}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_mb(path: Path) -> float:
    """Return the size of a file, or of the files in a folder."""
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6


def display_path(path: Path) -> str:
    """Return the path as the user would type it in the working folder."""
    path = path.resolve()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def numbered(path: Path, suffix: str = "") -> Iterator[Path]:
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return (path.with_name(path.name + ending + suffix) for ending in endings)


def first_free(path: Path, suffix: str = "") -> Path:
    return next(candidate for candidate in numbered(path, suffix) if not candidate.exists(follow_symlinks=False))


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Create and lock the folder, or raise `refusal` if it is locked. The lock ends when the process does."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None
    with lock:
        yield


def is_locked(folder: Path) -> bool:
    try:
        with locked(folder, "") if (folder / LOCK).exists() else nullcontext():
            return False
    except InputError:
        return True
    except OSError:  # a folder that cannot be written to
        return False


def path_key(path: Path) -> str:
    """Return a short digest of the path, for use as a file name."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def command_line(*arguments: object) -> str:
    return quoted("nasyolo", *arguments)


def quoted(*words: object) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(list(map(str, words)))
