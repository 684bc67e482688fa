"""Which folder a search writes to, and which study is the latest."""

import os
from contextlib import suppress
from pathlib import Path

from nasyolo.space import Space, read_space
from nasyolo.study.records import Settings
from nasyolo.study.study import CHECKPOINTS, DATABASE, MANIFEST, SPACE, Study
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import HIDDEN, cache_folder, is_held, numbered, path_key, write_text

STUDIES = Path("studies")
# It lies in a study's folder until the manifest does, and tells our first files from a user's of the same names.
CREATING = f"{HIDDEN}creating"
BUSY = "Another search or ablation is running on {}. Wait for it, or give --study another folder."


def folder_for(given: Path | None, name: str, space: Space, settings: Settings) -> Path:
    """The study that this search continues, or a folder for a new one."""
    if given is None:
        for folder in _known():
            with suppress(InputError):  # a study that cannot be read cannot be continued
                if not _differences(Study.open(folder, with_trials=False), space, settings):
                    return folder
        return next(folder for folder in numbered(STUDIES / name) if _is_vacant(folder) and not is_held(folder))
    check_usable(given, space, settings)
    return given


def check_usable(folder: Path, space: Space, settings: Settings) -> None:
    if (folder / MANIFEST).exists():
        if differences := _differences(Study.open(folder, with_trials=False), space, settings):
            raise InputError(
                f"{folder} holds a study that differs in: {', '.join(differences)}. "
                "Repeat its command to resume it, or give --study another folder."
            )
    elif not _is_vacant(folder):
        raise InputError(f"{folder} is in use for something else. Give --study a new or empty folder.")


def _is_vacant(folder: Path) -> bool:
    """A search that was killed before it wrote its manifest leaves nothing worth keeping."""
    names = {file.name for file in (*folder.glob("[!.]*"), *folder.glob(CHECKPOINTS))}
    return not folder.is_file() and names <= ({DATABASE, SPACE, CHECKPOINTS} if (folder / CREATING).exists() else set())


def mark_latest(folder: Path) -> None:
    os.utime(folder / MANIFEST)
    write_text(_pointers() / path_key(folder), str(folder.resolve()))


def latest_study() -> Path:
    """The one searched last from the working folder. A demo counts only where there is no real one."""
    folders = _known()
    if not folders:
        raise InputError(f"There is no study under {STUDIES.absolute()}. Run `nasyolo search` first, or name a study.")
    return next((folder for folder in folders if not Study.open(folder, with_trials=False).settings.demo), folders[0])


def _pointers() -> Path:
    """Remembers the studies that were started here and put elsewhere with --study."""
    return cache_folder("recent") / path_key(Path.cwd())


def _known() -> list[Path]:
    """Newest first."""
    elsewhere = (Path(pointer.read_text(encoding="utf-8")) for pointer in _pointers().glob("[!.]*"))
    folders = {folder.resolve() for folder in (*STUDIES.glob("*"), *elsewhere) if (folder / MANIFEST).is_file()}
    return sorted(folders, key=lambda folder: (folder / MANIFEST).stat().st_mtime_ns, reverse=True)


def _differences(study: Study, space: Space, settings: Settings) -> list[str]:
    return study.settings.differences(settings) or ["space"] * (read_space(study.folder / SPACE) != space)
