"""Detects changes to files that a run reads many times."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nasyolo.utils.errors import InputError
from nasyolo.utils.files import file_digest
from nasyolo.utils.parallel import in_threads


class FileWatcher:
    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {file: _stamp(file) for file in files}
        self.digests = dict(zip(self._stamps, in_threads(file_digest, self._stamps), strict=True))

    def require_unchanged(self) -> None:
        for file, stamp in self._stamps.items():
            if (now := _stamp(file)) != stamp and (now is None or file_digest(file) != self.digests[file]):
                raise InputError(
                    f"{file} has changed or gone since this run began. Put it back, and the same command resumes."
                )


def _stamp(file: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = file.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns  # a copy can keep all but the ctime
    return None
