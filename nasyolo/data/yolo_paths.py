"""What the paths in a `data.yaml` and its lists mean now. Datasets get moved, so their leading parts may not hold."""

from pathlib import Path, PurePosixPath

from nasyolo.data import images
from nasyolo.data.findings import Findings
from nasyolo.data.listing import MOST_LIST_BYTES, rows_of, split_among, split_named
from nasyolo.data.lookup import MOST_PARTS, Finder, files_in, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.yaml_nodes import YamlNode


class SplitPaths:
    def __init__(self, base: Path, root: YamlNode | None) -> None:
        self.base, self.root = base, portable(root.text) if root else PurePosixPath()
        self.find, self.used_lists = Finder(), False

    def readings(self, item: YamlNode) -> list[Path]:
        written = self.root / portable(item.text)
        literal = self.find(self.base / (Path(written).expanduser() if written.parts[:1] == ("~",) else written))
        # A path that leaves the dataset may lead to the original of this copy.
        if literal and ".." not in written.parts and literal.is_relative_to(self.base):
            return [literal]
        found = [literal, self._moved(self.base, written)]
        if not any(found) and self.root.name not in ("", ".."):  # Ultralytics starts `path` from folders of its own
            found = [self.find(folder / written) for folder in (self.base / "datasets", *self.base.parents)]
        return list({path.resolve(): path for path in reversed(found) if path}.values())

    def locate(self, item: YamlNode) -> Path:
        readings = self.readings(item)
        if not readings:
            item.fail(f"'{self.root / item.text}' was not found. Give it relative to {self.base}.")
        if len(readings) > 1:
            places = " or ".join(str(path.resolve()) for path in readings)
            item.fail(f"'{item.text}' could be {places}. Make it, and `path`, relative to {self.base}.")
        return readings[0]

    def images(self, item: YamlNode, findings: Findings) -> list[Path]:
        """Of a folder, or of a text file that lists images or folders."""
        path = self.locate(item)
        is_list = not path.is_dir() and path.suffix.lower() not in images.SUFFIXES
        return self.in_list(path, findings) if is_list else _under(path)

    def in_list(self, file: Path, findings: Findings) -> list[Path]:
        """An image that is listed twice counts twice, as a way to weight it. A folder counts once."""
        self.used_lists, found, known = True, [], dict[str, Path]()
        folders = set[Path]()
        for number, row in rows_of(file, MOST_LIST_BYTES):
            with findings:
                path = known[row] = known.get(row) or self._listed(file, number, row)
                if not path.is_dir():
                    found.append(path)
                elif path.resolve() not in folders:
                    folders.add(path.resolve())
                    found += _under(path)
        return found

    def _listed(self, file: Path, number: int, row: str) -> Path:
        written, places = portable(row), dict.fromkeys((file.parent, self.base / self.root, self.base))
        found = [path for place in places if (path := self.find(place / written))]
        if not found or not found[0].is_relative_to(self.base):
            found += [path for place in places if (path := self._moved(place, written))]
        # A list that names images by their split may also sit beside them.
        found = found or [path for path in [self.find(file.parent / written.name)] if path and path.is_file()]
        if not found:
            raise InputError(f"{file}, line {number}: '{row}' was not found. Give it relative to {file.parent}.")
        if other := next((path for path in found[1:] if not path.samefile(found[0])), None):
            raise InputError(
                f"{file}, line {number}: this could be {found[0]} or {other}. Write it relative to {self.base}."
            )
        return found[0]

    def _moved(self, base: Path, written: PurePosixPath) -> Path | None:
        """The longest end of the path that exists. Not one that loses its split, as `images` would of `val/images`."""
        parts = written.parts[-MOST_PARTS:]
        starts = (n for n in range(1, len(parts)) if not split_named(parts[n - 1]) or split_among(parts[n:]))
        return next(filter(None, (self.find(base.joinpath(*parts[start:])) for start in starts)), None)


def _under(path: Path) -> list[Path]:
    return files_in(path, images.SUFFIXES) if path.is_dir() else [path]
