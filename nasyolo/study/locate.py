"""Finds the folder that a search writes to, and the latest study."""

import os
from contextlib import suppress
from pathlib import Path

from nasyolo.space import Space
from nasyolo.study.records import Settings
from nasyolo.study.storage import MANIFEST, SPACE, is_vacant, load_study, require_usable
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import cache_folder, is_locked, numbered, path_key, write_text

STUDIES = Path("studies")


def folder_for(given: Path | None, name: str, space: Space, settings: Settings) -> Path:
    """Return the folder of the study that this search resumes, or a folder for a new study."""
    if given:
        require_usable(given, space, settings)
        return given
    for folder in _recent_studies():
        with suppress(InputError):
            require_usable(folder, space, settings)
            return folder
    return next(folder for folder in numbered(STUDIES / name) if is_vacant(folder) and not is_locked(folder))


def space_written_for(request: str, given: Path | None) -> Path | None:
    """Return the space that an earlier search wrote when it was asked the same."""
    for folder in [given] if given else _recent_studies():
        with suppress(InputError):
            if load_study(folder, with_trials=False).settings.written_for == request:
                return folder / SPACE
    return None


def mark_latest(folder: Path) -> None:
    os.utime(folder / MANIFEST)
    write_text(_pointers() / path_key(folder), str(folder.resolve()))


def latest_study() -> Path:
    """Return the study last run from the working folder. A demo counts only if there is no real study."""
    folders = _recent_studies()
    if not folders:
        raise InputError(f"There is no study under {STUDIES.absolute()}. Run `nasyolo search` first, or name a study.")
    return next((folder for folder in folders if not load_study(folder, with_trials=False).settings.demo), folders[0])


def _pointers() -> Path:
    """Return the cache folder that lists the studies which were started here and put elsewhere with --study."""
    return cache_folder("recent") / path_key(Path.cwd())


def _recent_studies() -> list[Path]:
    elsewhere = (Path(pointer.read_text(encoding="utf-8")) for pointer in _pointers().glob("[!.]*"))
    folders = {folder.resolve() for folder in (*STUDIES.glob("*"), *elsewhere) if (folder / MANIFEST).is_file()}
    return sorted(folders, key=lambda folder: (folder / MANIFEST).stat().st_mtime_ns, reverse=True)
