"""Resolves the paths in a `data.yaml` and its lists. After a dataset is moved, their leading parts may be wrong."""

from pathlib import Path, PurePosixPath

from nasyolo.data import images
from nasyolo.data.findings import Findings
from nasyolo.data.formats.parsing import read_rows
from nasyolo.data.formats.splits import first_split, split_named
from nasyolo.data.lookup import MAX_PARTS, PathFinder, files_in, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.yaml_nodes import YamlNode


class SplitPaths:
    def __init__(self, base: Path, root: YamlNode | None = None) -> None:
        self.base, self.root = base, portable(root.text) if root else PurePosixPath()
        self.find, self.used_lists = PathFinder(), False

    def candidates(self, item: YamlNode) -> list[Path]:
        """Return every existing file or folder that the path could mean."""
        written = self.root / portable(item.text)
        literal = self.find(self.base / (Path(written).expanduser() if written.parts[:1] == ("~",) else written))
        # In a copied dataset, a path that leaves the folder may lead to the original.
        if literal and ".." not in written.parts and literal.is_relative_to(self.base):
            return [literal]
        found = [literal, self._existing_end(self.base, written)]
        if not any(found) and self.root.name not in ("", ".."):  # Ultralytics has other bases for `path`
            found = [self.find(folder / written) for folder in (self.base / "datasets", *self.base.parents)]
        return list({path.resolve(): path for path in reversed(found) if path}.values())

    def locate(self, item: YamlNode) -> Path:
        candidates = self.candidates(item)
        if not candidates:
            item.fail(f"'{self.root / item.text}' was not found. Give it relative to {self.base}.")
        if len(candidates) > 1:
            places = " or ".join(str(path.resolve()) for path in candidates)
            item.fail(f"'{item.text}' could be {places}. Make it, and `path`, relative to {self.base}.")
        return candidates[0]

    def images(self, item: YamlNode, findings: Findings) -> list[Path]:
        """Return the images in a folder, or those that a text file lists."""
        path = self.locate(item)
        is_list = not path.is_dir() and path.suffix.lower() not in images.SUFFIXES
        return self.read_list(path, findings) if is_list else _images_under(path)

    def read_list(self, file: Path, findings: Findings) -> list[Path]:
        """Return the listed images. An image listed twice counts twice, to give it weight. A folder counts once."""
        self.used_lists, found, known = True, [], dict[str, Path]()
        folders = set[Path]()
        for number, row in read_rows(file):
            with findings:
                path = known[row] = known.get(row) or self._locate_row(file, number, row)
                if not path.is_dir():
                    found.append(path)
                elif path.resolve() not in folders:
                    folders.add(path.resolve())
                    found += _images_under(path)
        return found

    def _locate_row(self, file: Path, number: int, row: str) -> Path:
        written, places = portable(row), dict.fromkeys((file.parent, self.base / self.root, self.base))
        found = [path for place in places if (path := self.find(place / written))]
        if not found or not found[0].is_relative_to(self.base):
            found += [path for place in places if (path := self._existing_end(place, written))]
        # The list may also lie in the same folder as its images.
        found = found or [path for path in [self.find(file.parent / written.name)] if path and path.is_file()]
        if not found:
            raise InputError(f"{file}, line {number}: '{row}' was not found. Give it relative to {file.parent}.")
        if other := next((path for path in found[1:] if not path.samefile(found[0])), None):
            raise InputError(
                f"{file}, line {number}: this could be {found[0]} or {other}. Write it relative to {self.base}."
            )
        return found[0]

    def _existing_end(self, base: Path, written: PurePosixPath) -> Path | None:
        """Return the longest end of the path that exists and keeps its split: `val/images` never becomes `images`."""
        parts = written.parts[-MAX_PARTS:]
        starts = (n for n in range(1, len(parts)) if not split_named(parts[n - 1]) or first_split(parts[n:]))
        return next(filter(None, (self.find(base.joinpath(*parts[start:])) for start in starts)), None)


def _images_under(path: Path) -> list[Path]:
    return files_in(path, images.SUFFIXES) if path.is_dir() else [path]
