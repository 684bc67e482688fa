"""Files that a run reads again and again, and that must not change under it."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nasyolo.errors import InputError
from nasyolo.files import file_digest

CHUNK = 1024


class Watched:
    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {file: _stamp(file) for file in files}
        paths, self.digests = list(self._stamps), dict[Path, str]()
        with ThreadPoolExecutor() as threads:
            for chunk in (paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK)):
                self.digests.update(zip(chunk, threads.map(file_digest, chunk), strict=True))

    def require_unchanged(self) -> None:
        for file, stamp in self._stamps.items():
            if (now := _stamp(file)) != stamp and (now is None or file_digest(file) != self.digests[file]):
                raise InputError(
                    f"{file} has changed or gone since this run began. Put it back, and the same command resumes."
                )


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
