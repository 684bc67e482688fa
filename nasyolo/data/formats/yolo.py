"""Reads YOLO datasets: a `data.yaml` or a `classes.txt`, and a text file of boxes for each image."""

import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path, PurePosixPath

from nasyolo.data import images
from nasyolo.data.findings import MAX_ERRORS, Findings
from nasyolo.data.formats import Entry, Listing
from nasyolo.data.formats.parsing import MAX_LABEL_BYTES, read_json, read_label_rows, read_rows
from nasyolo.data.formats.splits import CVAT_SUBSET, SPLIT_NAMES, by_split, is_split_name, split_named, subset_error
from nasyolo.data.formats.yolo_labels import Row, add_boxes
from nasyolo.data.paths import MAX_PARTS, PathFinder, files_in, normalise, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text
from nasyolo.utils.grouping import grouped
from nasyolo.utils.options import Whole
from nasyolo.utils.yaml_nodes import MAX_BYTES, YamlNode, read_document

YAML_SUFFIXES = {".yaml", ".yml"}
NAME_SUFFIXES = {".txt", ".names", ".labels"}
ORPHANS = "Label files with no image, left out"


def read(path: Path, *, with_test: bool) -> Listing | None:
    if path.is_file():
        return _read_yaml(path, with_test) if path.suffix.lower() in YAML_SUFFIXES else None
    files = _data_files(path)
    if len(files) > 1:
        raise InputError(f"{path} holds {' and '.join(file.name for file in files)}. Give the one to use.")
    return _read_yaml(files[0], with_test) if files else _read_folders(path, with_test)


def _data_files(folder: Path) -> list[Path]:
    """Return the YAML files that name classes, or else those with a path as `train`, or else an empty data.yaml."""
    texts = {}
    for file in files_in(folder, YAML_SUFFIXES, 1):
        with nullcontext() if file.stem.lower().startswith("data") else suppress(InputError):  # another tool's file
            texts[file] = read_text(file)
    for pattern in (r"""(^|[{,])[ \t]{0,8}["']?(names|nc)["']?[ \t]{0,8}:""", r"^train:[ \t]{0,8}[^\s{[#]"):
        if files := [file for file, text in texts.items() if re.search(pattern, text, re.MULTILINE | re.IGNORECASE)]:
            return files
    return [file for file, text in texts.items() if file.stem.lower() == "data" and not text.strip()]


def _read_yaml(file: Path, with_test: bool) -> Listing:
    document = read_document(file)
    keys = {key.lower(): value for key, value in document.entries().items() if not value.is_empty}
    if "channels" in keys and keys["channels"].text not in ("1", "3"):
        keys["channels"].fail(f"the images have {keys['channels'].text} channels. {images.ONLY_RGB}")
    classes = _class_names_by_id(file, document, keys)
    listing, paths = Listing(list(classes.values())), _SplitPaths(file.parent, keys.get("path"))
    found: dict[str, list[Path]] = {}
    optional = ("val", "test") if "roboflow" in keys else ("test",)
    for split, names in SPLIT_NAMES.items():
        given = [keys[name] for name in names if name in keys]
        if len({tuple(item.text for item in place.items()) for place in given}) > 1:
            given[1].fail(f"the {split} split is given twice. Keep one.")
        items = given[0].items() if given else []
        # Exporters name a test folder even if they wrote none. Roboflow does that for validation too.
        if (split == "test" and not with_test) or (split in optional and not all(map(paths.candidates, items))):
            continue
        for item in items:
            with listing.findings:
                found.setdefault(split, []).extend(paths.images(item, listing.findings))
    if not any(name in keys for names in SPLIT_NAMES.values() for name in names):  # as Supervision writes it
        found = by_split(_labelled_folders(file.parent), file.parent)
    if not listing.findings.errors:
        lists = {key: place for key, place in keys.items() if _is_cvat_subset(key, place)}
        subsets = {key: path for key, place in lists.items() for path in paths.candidates(place)}
        _refuse_unused_subsets(subsets, found, file)
    task = "pose" if "kpt_shape" in keys else keys["task"].text.lower() if "task" in keys else None
    _add_labels(listing, found, classes, with_test, task if task in ("pose", "segment", "obb") else None)
    if not paths.used_lists:  # a list may leave images out on purpose
        _report_orphans(listing)
    return listing


def _read_folders(folder: Path, with_test: bool) -> Listing | None:
    """Read a dataset that has a file of class names and no YAML file."""
    if not (names := _top_name_files(folder)):
        return None
    found = by_split(files_in(folder, images.SUFFIXES), folder)
    # Labelling tools leave a classes.txt in datasets of other formats too.
    find = PathFinder()
    if not any(find(_labels_file(image, find)) for paths in found.values() for image in paths):
        return None
    classes = _read_names_by_id(names)
    listing = Listing(list(classes.values()))
    lists = {split_named(file.stem): file for file in files_in(folder, {".txt"}, 1) if is_split_name(file.stem)}
    if is_listed := {"train", "val"} <= lists.keys():  # Darknet's layout
        found = {str(split): _SplitPaths(folder).read_list(file, listing.findings) for split, file in lists.items()}
        subsets = {file.stem: file for file in files_in(folder, {".txt"}, 1) if file.stem.lower() == CVAT_SUBSET}
        _refuse_unused_subsets(subsets, found, folder)
    _add_labels(listing, found, classes, with_test)
    if not is_listed:
        _report_orphans(listing)
    return listing


def _labelled_folders(root: Path) -> list[Path]:
    """Return the images of every folder in which some image has a label file."""
    find, by_folder = PathFinder(), grouped((image.parent, image) for image in files_in(root, images.SUFFIXES))
    labelled = (paths for paths in by_folder.values() if any(find(_labels_file(image, find)) for image in paths))
    return [image for paths in labelled for image in paths]


def _is_cvat_subset(key: str, place: YamlNode) -> bool:
    """Return whether this is a line like `extra: extra.txt`. Further validation or test sets do not count."""
    is_named = not (place.is_list or place.is_mapping) and portable(place.text).name.lower() == f"{key}.txt"
    return is_named and key not in ("names", "minival", *SPLIT_NAMES["train"]) and split_named(key) in (None, "train")


def _is_name_file(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix.lower() in (".names", ".labels")


def _top_name_files(folder: Path) -> list[Path]:
    files = list(filter(_is_name_file, files_in(folder, NAME_SUFFIXES, 3)))
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]


def _read_names_by_id(files: list[Path]) -> dict[int, str]:
    first, *others = ([normalise(name) for _, name in read_rows(file, MAX_BYTES)] for file in files)
    if not first:
        raise InputError(f"{files[0]}: the file is empty. List the classes in it, one on each line.")
    for file, names in zip(files[1:], others, strict=True):
        if names != first:
            raise InputError(f"{files[0]} and {file} list different classes. Make them agree.")
    return _label_studio_names(files[0].with_name("notes.json"), first) or dict(enumerate(first))


def _label_studio_names(notes: Path, listed: list[str]) -> dict[int, str] | None:
    """Return the names by the ids in Label Studio's notes. Its classes.txt may be in another order."""
    content = read_json(notes, MAX_LABEL_BYTES) if notes.is_file() else None
    if not isinstance(content, dict) or "categories" not in content:
        return None
    by_id = {}
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        by_id = {int(entry["id"]): normalise(str(entry["name"])).strip() for entry in content["categories"]}
    if sorted(by_id.values()) != sorted(listed):
        raise InputError(f"{notes} and the list of names beside it have different classes. Make them agree.")
    return dict(sorted(by_id.items()))


def _class_names_by_id(file: Path, document: YamlNode, keys: dict[str, YamlNode]) -> dict[int, str]:
    count = Whole(1, high=100_000).parse(keys["nc"]) if "nc" in keys else None
    if (names := keys.get("names")) is None:
        if not (beside := _top_name_files(file.parent)) and count is None:
            document.fail("`names` is missing. List the classes, as in `names: [cat, dog]`.")
        classes = _read_names_by_id(beside) if beside else {index: str(index) for index in range(count or 0)}
    elif names.is_mapping:
        by_id = names.entries()
        if not all(re.fullmatch(r"0|[1-9][0-9]{0,8}", key) for key in by_id):
            names.fail("class ids must be whole numbers, as in `names: {0: cat, 1: dog}`.")
        classes = {int(key): normalise(by_id[key].text) for key in sorted(by_id, key=int)}
    elif not names.is_list and Path(names.text).suffix.lower() in NAME_SUFFIXES:
        classes = _read_names_by_id([_SplitPaths(file.parent).locate(names)])
    else:
        classes = dict(enumerate(normalise(item.text) for item in names.items()))
    if count not in (None, len(classes), max(classes, default=0) + 1):
        keys["nc"].fail(f"it says {count} classes, but `names` has {len(classes)}.")
    return classes


def _labels_file(image: Path, find: PathFinder) -> Path:
    """Return the label file under the `labels` folder that mirrors `images`, or else beside the image."""
    beside, parts = image.with_suffix(".txt"), image.parts
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() in ("images", "jpegimages"):
            mirrored = Path(*parts[:index], "labels", *parts[index + 1 : -1], beside.name)
            return find(mirrored) or find(beside) or mirrored
    return beside


def _add_labels(
    listing: Listing, found: dict[str, list[Path]], ids: Iterable[int], with_test: bool, task: str | None = None
) -> None:
    find, rows, labels = PathFinder(), list[Row | InputError](), {class_id: label for label, class_id in enumerate(ids)}
    errors = 0
    for split, paths in found.items():
        listing.splits[split] = [Entry(image, _labels_file(image, find), normalised=True) for image in paths]
        for entry in listing.splits[split] if with_test or split != "test" else ():
            for number, text in read_label_rows(entry, find, listing.findings):
                try:
                    rows.append(Row.parse(entry, number, text, labels))
                except InputError as error:
                    rows.append(error.with_traceback(None))
                    errors += 1
                if errors > MAX_ERRORS:
                    add_boxes(rows, task, listing.findings)  # raises, because there are too many errors
    add_boxes(rows, task, listing.findings)


def _report_orphans(listing: Listing) -> None:
    entries, find = listing.entries, PathFinder()
    used = {entry.labels_file for entry in entries}
    for folder in sorted(filter(Path.is_dir, {file.parent for file in used})):
        unused = (file for file in files_in(folder, {".txt"}, 1) if file not in used and not _is_name_file(file))
        listing.findings.flaws[ORPHANS] += [str(file) for file in unused if not file.name.upper().startswith("README")]
    for folder in sorted({entry.image.parent for entry in entries}) if listing.findings.flaws[ORPHANS] else ():
        for image in files_in(folder, images.OTHER_SUFFIXES, 1):
            if (file := _labels_file(image, find)) not in used and file.exists():
                listing.findings.errors.append(images.unknown_format(image))


def _refuse_unused_subsets(subsets: dict[str, Path], found: dict[str, list[Path]], where: Path) -> None:
    used = {image.resolve() for paths in found.values() for image in paths} if subsets else set()
    for name, file in subsets.items():
        if unused := {image.resolve() for image in _SplitPaths(file.parent).read_list(file, Findings())} - used:
            fix = f"List it in a data.yaml, as in `train: [train.txt, {name}.txt]`"
            raise subset_error(where, name, len(unused), fix)


class _SplitPaths:
    """Resolves the paths in a `data.yaml` and its lists. In a moved dataset, their leading parts may be wrong."""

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
        path = self.locate(item)
        is_list = not path.is_dir() and path.suffix.lower() not in images.SUFFIXES
        return self.read_list(path, findings) if is_list else _images_under(path)

    def read_list(self, file: Path, findings: Findings) -> list[Path]:
        """Return the listed images. An image listed twice counts twice, to give it weight. A folder counts once."""
        self.used_lists, found, known = True, [], dict[str, Path]()
        folders = set[Path]()
        for number, row in read_rows(file):
            with findings:
                path = known[row] = known.get(row) or self._locate_row(file, row, f"{file}, line {number}")
                if not path.is_dir():
                    found.append(path)
                elif path.resolve() not in folders:
                    folders.add(path.resolve())
                    found += _images_under(path)
        return found

    def _locate_row(self, file: Path, row: str, where: str) -> Path:
        written, places = portable(row), dict.fromkeys((file.parent, self.base / self.root, self.base))
        found = [path for place in places if (path := self.find(place / written))]
        if not found or not found[0].is_relative_to(self.base):
            found += [path for place in places if (path := self._existing_end(place, written))]
        # The list may also lie in the same folder as its images.
        found = found or [path for path in [self.find(file.parent / written.name)] if path and path.is_file()]
        if not found:
            raise InputError(f"{where}: '{row}' was not found. Give it relative to {file.parent}.")
        if other := next((path for path in found[1:] if not path.samefile(found[0])), None):
            raise InputError(f"{where}: this could be {found[0]} or {other}. Write it relative to {self.base}.")
        return found[0]

    def _existing_end(self, base: Path, written: PurePosixPath) -> Path | None:
        """Return the longest end of the path that exists and keeps its split: `val/images` never becomes `images`."""
        parts = written.parts[-MAX_PARTS:]
        starts = (n for n in range(1, len(parts)) if not split_named(parts[n - 1]) or any(map(split_named, parts[n:])))
        return next(filter(None, (self.find(base.joinpath(*parts[start:])) for start in starts)), None)


def _images_under(path: Path) -> list[Path]:
    return files_in(path, images.SUFFIXES) if path.is_dir() else [path]
