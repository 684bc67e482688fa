"""Where nasyolo keeps its files, and how it writes them whole or not at all."""

import hashlib
import itertools
import os
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from nasyolo.errors import InputError


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("NASYOLO_CACHE") or user_cache_path("nasyolo")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to fill, as a file or a folder. It becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_text(path: Path) -> str:
    """A user's text file."""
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


def first_free(path: Path, suffix: str = "") -> Path:
    """`path`, or else the first of `path-2`, `path-3`, ... that does not exist, each with that suffix."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return next(each for ending in endings if not (each := path.with_name(path.name + ending + suffix)).exists())


def command_line(*arguments: object) -> str:
    """A nasyolo command, quoted for the user's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["nasyolo", *map(str, arguments)])
