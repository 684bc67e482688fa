"""What the paths in a `data.yaml` and its lists mean now. Datasets get moved, so their leading parts may not hold."""

from pathlib import Path, PurePosixPath

from nasyolo.data import images
from nasyolo.data.findings import Findings
from nasyolo.data.listing import MOST_LIST_BYTES, rows_of, split_among
from nasyolo.data.lookup import MOST_PARTS, Finder, files_in, portable
from nasyolo.document import Place
from nasyolo.errors import InputError


class SplitPaths:
    def __init__(self, base: Path, root: Place | None) -> None:
        self.base, self.root = base, portable(root.text) if root else PurePosixPath()
        self.find, self.used_lists = Finder(), False

    def readings(self, item: Place) -> list[Path]:
        written = self.root / portable(item.text)
        literal = self.find(self.base / (Path(written).expanduser() if written.parts[:1] == ("~",) else written))
        if literal and ".." not in written.parts:
            return [literal]
        found = [literal, self._moved(self.base, written)]
        if not any(found) and self.root.name not in ("", ".."):  # Ultralytics takes `path` from where it is run
            found = [self.find(folder / written) for folder in self.base.parents]
        return list({path.resolve(): path for path in found if path}.values())

    def locate(self, item: Place) -> Path:
        readings = self.readings(item)
        if not readings:
            item.fail(f"'{self.root / item.text}' was not found. Give it relative to {self.base}.")
        if len(readings) > 1:
            item.fail(f"'{item.text}' could be {' or '.join(str(p.resolve()) for p in readings)}. Give the full path.")
        return readings[0]

    def images(self, item: Place, findings: Findings) -> list[Path]:
        """Of a folder, or of a text file that lists images or folders."""
        path = self.locate(item)
        if path.is_dir() or path.suffix.lower() in images.SUFFIXES:
            found = self._under(path)
        else:
            self.used_lists, found = True, []
            for number, row in rows_of(path, MOST_LIST_BYTES):
                with findings:
                    found += self._under(self._listed(path, number, row))
        if not found and not findings.errors and item.keys != ("test",):
            item.fail(f"{path} holds no images.")
        return found

    def _under(self, path: Path) -> list[Path]:
        return files_in(path, images.SUFFIXES) if path.is_dir() else [path]

    def _listed(self, file: Path, number: int, row: str) -> Path:
        written, places = portable(row), dict.fromkeys((file.parent, self.base / self.root, self.base))
        found = [path for place in places if (path := self.find(place / written))] or [
            path for place in places if (path := self._moved(place, written))
        ]
        # A list that names images by their split may also sit beside them.
        found = found or [path for path in [self.find(file.parent / written.name)] if path and path.is_file()]
        if not found:
            raise InputError(f"{file}, line {number}: '{row}' was not found. Give it relative to {file.parent}.")
        if other := next((path for path in found[1:] if not path.samefile(found[0])), None):
            raise InputError(f"{file}, line {number}: this could be {found[0]} or {other}. Give the full path.")
        return found[0]

    def _moved(self, base: Path, written: PurePosixPath) -> Path | None:
        """The longest end of the path that exists. Its last part alone, such as `images`, could be any split's."""
        parts = written.parts[1:][-MOST_PARTS:]
        ends = (parts[start:] for start in range(len(parts)))
        split = split_among(written.parts[::-1])
        return next(filter(None, (self.find(base.joinpath(*e)) for e in ends if split_among(e[::-1]) == split)), None)
