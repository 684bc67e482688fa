"""The spaces that come with nasyolo."""

from pathlib import Path

from nasyolo.utils.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel has them in the package, and a checkout beside it.
FOLDER = _PACKAGE / "spaces" if (_PACKAGE / "spaces").is_dir() else _PACKAGE.with_name("spaces")


def bundled() -> dict[str, Path]:
    return {file.stem: file for file in sorted(FOLDER.rglob("*.yaml"))}


def find_space(path: Path) -> Path:
    """Return the user's file if it exists, or else the bundled space with this name or repository path."""
    if path.is_file():
        return path
    if path.parts[:1] == ("spaces",) and (bundled_file := FOLDER.joinpath(*path.parts[1:])).is_file():
        return bundled_file
    if len(path.parts) > 1 or path.suffix:
        return path
    if (name := path.name) not in bundled():
        raise InputError(f"{path}: no such file or bundled space. {suggest(name, bundled())}")
    return bundled()[name]
