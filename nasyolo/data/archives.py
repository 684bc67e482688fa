"""Unpacks a dataset's zip or tar archive into the cache, once."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from nasyolo.data.paths import SKIPPED, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import atomic_write, cache_folder, path_key, require_file

ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES, MAX_FILES = 200 << 30, 2_000_000
# Images barely shrink, so beyond a small size an archive that grows this many times is no dataset.
MAX_GROWTH, FREE_GROWTH_BYTES = 50, 256 << 20
DAMAGE = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError


class Member(NamedTuple):
    name: str
    size: int
    is_plain: bool  # not a link or a device
    open: Callable[[], IO[bytes] | Any]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS) and not path.is_dir()


def archive_name(archive: Path) -> str:
    ending = next(filter(archive.name.lower().endswith, ENDINGS))
    return archive.name[: -len(ending)]


def unpacked(archive: Path) -> Path:
    """Return the folder of the archive's content. An earlier version of the same archive makes way for it."""
    from filelock import FileLock

    require_file(archive, MAX_BYTES)
    status, home = archive.stat(), cache_folder("archives") / path_key(archive)
    folder = home / f"{status.st_size}-{status.st_mtime_ns}"
    with FileLock(home.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(home, ignore_errors=True)
            with atomic_write(folder) as temporary:
                _unpack(archive, temporary)
    while (
        len(inner := [path for path in folder.iterdir() if not path.name.startswith(SKIPPED)]) == 1
        and inner[0].is_dir()
    ):
        folder = inner[0]
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir()
    try:
        with ExitStack() as stack:
            for path, member in _checked(_members(archive, stack), archive, shutil.disk_usage(folder).free).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with member.open() as source, (folder / path).open("xb") as target:
                    shutil.copyfileobj(source, target)
    except (*DAMAGE, OSError) as error:
        raise InputError(f"{archive}: this archive cannot be unpacked ({error}).") from None


def _members(archive: Path, stack: ExitStack) -> Iterator[Member]:
    if archive.suffix.lower() == ".zip":
        for info in (zipped := stack.enter_context(zipfile.ZipFile(archive))).infolist():
            if info.flag_bits & 1:
                raise InputError(f"{archive}: it has a password. Unpack it, and give the folder.")
            if not info.filename.endswith(("/", "\\")):
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield Member(info.filename, info.file_size, not is_link, partial(zipped.open, info))
        return
    for item in (tarred := stack.enter_context(tarfile.TarFile.open(archive))):
        if not item.isdir():
            yield Member(item.name, item.size, item.isfile(), partial(tarred.extractfile, item))


def _checked(members: Iterator[Member], archive: Path, free_bytes: int) -> dict[PurePosixPath, Member]:
    """Return the files by their paths, or raise before any is written."""
    limit, total = min(MAX_BYTES, max(FREE_GROWTH_BYTES, MAX_GROWTH * archive.stat().st_size)), 0
    files: dict[PurePosixPath, Member] = {}
    for count, member in enumerate(members, 1):
        path, total = portable(member.name), total + member.size
        if path.is_absolute() or ".." in path.parts or ":" in "".join(path.parts[:1]):
            raise InputError(f"{archive}: '{member.name}' would be written outside the archive's folder.")
        if not member.is_plain:
            raise InputError(f"{archive}: '{member.name}' is a link or a device. Pack the files themselves.")
        if total > limit or count > MAX_FILES:
            raise InputError(
                f"{archive}: it unpacks to over {limit >> 20:,} MiB or {MAX_FILES:,} files. "
                "If that is right, unpack it yourself and give the folder."
            )
        if total > free_bytes:
            raise InputError(f"{archive}: the cache's disk has no room for its content. Set NASYOLO_CACHE to another.")
        files[path] = member
    return files
