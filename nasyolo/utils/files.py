"""Where nasyolo keeps its files, and how it writes them whole or not at all."""

import hashlib
import itertools
import os
import shlex
import shutil
import stat
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from platformdirs import user_cache_path

from nasyolo.utils.errors import InputError

LOCK = ".lock"
# How the names of our temporary files begin, so that none can be taken for a user's.
HIDDEN = ".nasyolo-"
# A draft's name ends as its target's does, and must stay within the file system's limit.
DRAFT_NAME_LENGTH = 48


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("NASYOLO_CACHE") or user_cache_path("nasyolo")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def staged(target: Path, *, new: bool = False) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder. It becomes `target` only if the block ends well.

    With `new`, whatever has appeared at `target` meanwhile stays, and that is an error.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f"{HIDDEN}{uuid.uuid4().hex[:8]}-{target.name[-DRAFT_NAME_LENGTH:]}"
    try:
        yield draft
        if new:
            require_new(target, is_folder=draft.is_dir())
        if new and draft.is_file():
            target.touch(exist_ok=False)  # of two runs that passed that check together, only one gets here
        draft.replace(target)
    except OSError as error:
        error.filename = error.filename or str(target)  # a failed write names no file
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def is_taken(folder: Path) -> bool:
    """Hidden files do not count."""
    return folder.is_file() or any(folder.glob("[!.]*"))


def require_new(out: Path | None, *, is_folder: bool = False, option: str = "--out") -> None:
    """For what `staged` will write, which can take the place of nothing but an empty folder."""
    if out and out.exists(follow_symlinks=False) and not (is_folder and out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists and is never overwritten. Give {option} a new name.")


@contextmanager
def claimed(folders: Iterable[Path]) -> Iterator[Path]:
    """The first of them that holds nothing and that no other run has claimed."""
    for folder in folders:
        with suppress(FileExistsError):
            folder.mkdir(parents=True, exist_ok=True)
            if not is_taken(folder):
                (claim := folder / f"{HIDDEN}claim").touch(exist_ok=False)
                if not is_taken(folder):  # as it is if another run has ended between those two lines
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
    """Without reading the dataset. Its folder may be a whole project's, and then holds what was made from it too."""
    root = (data if data.is_dir() else data.parent).resolve()
    if data.exists() and not made_from_it.resolve().is_relative_to(root):
        refuse_inside([root], out)


def remove_drafts(folder: Path) -> None:
    """What `staged` left when its process was killed. No other process may be writing there."""
    for draft in filter(Path.is_file, folder.rglob(f"{HIDDEN}{'[0-9a-f]' * 8}-*")):
        draft.unlink()


def write_text(path: Path, text: str, *, new: bool = False) -> None:
    with staged(path, new=new) as draft:
        draft.write_text(text, encoding="utf-8")


def require_file(path: Path, most_bytes: int) -> None:
    """A pipe or a device, perhaps behind a link, could be read without end."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: this is not a plain file.")
    if status.st_size > most_bytes:
        raise InputError(f"{path}: such a file may hold at most {most_bytes >> 20:,} MiB.")


def read_text(path: Path, most_bytes: int = 64 << 20) -> str:
    """A user's text file."""
    require_file(path, most_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shown(path: Path) -> str:
    """A path as the user would type it from the working folder."""
    path = path.resolve()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def numbered(path: Path, suffix: str = "") -> Iterator[Path]:
    """`path`, `path-2`, `path-3` and so on, each with that suffix."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return (path.with_name(path.name + ending + suffix) for ending in endings)


def first_free(path: Path, suffix: str = "") -> Path:
    return next(each for each in numbered(path, suffix) if not each.exists(follow_symlinks=False))


@contextmanager
def held(folder: Path, refusal: str) -> Iterator[None]:
    """Makes the folder, and keeps other processes from holding it. The system frees it however this one ends."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None
    with lock:
        yield


def is_held(folder: Path) -> bool:
    try:
        with held(folder, "") if (folder / LOCK).exists() else nullcontext():
            return False
    except InputError:
        return True
    except OSError:  # a folder that cannot be written to
        return False


def path_key(path: Path) -> str:
    """A file name that stands for it."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def command_line(*arguments: object) -> str:
    """A nasyolo command, quoted for the user's shell."""
    return quoted("nasyolo", *arguments)


def quoted(*words: object) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(list(map(str, words)))
