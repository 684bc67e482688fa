"""YOLO datasets: a `data.yaml` or a `classes.txt`, and a text file of boxes for each image."""

import re
from contextlib import nullcontext, suppress
from pathlib import Path

from nasyolo.data import images
from nasyolo.data.listing import (
    SPLIT_NAMES,
    Box,
    Entry,
    Listing,
    by_split,
    is_split_name,
    label_rows,
    numbers,
    rows_of,
    split_named,
)
from nasyolo.data.lookup import Finder, files_in
from nasyolo.data.yolo_paths import SplitPaths
from nasyolo.document import MAX_BYTES, Place, read_document
from nasyolo.errors import InputError
from nasyolo.files import read_text
from nasyolo.options import Whole

YAML_SUFFIXES = {".yaml", ".yml"}
NAME_SUFFIXES = {".txt", ".names", ".labels"}
# Exporters let boxes overhang a little. Anything beyond this is in pixels.
LARGEST_COORDINATE = 1.5
ORPHANS = "Label files with no image, left out"


def read(path: Path, *, with_test: bool) -> Listing | None:
    if path.is_file():
        return _read_yaml(path, with_test) if path.suffix.lower() in YAML_SUFFIXES else None
    files = _data_files(path)
    if len(files) > 1:
        raise InputError(f"{path} holds {' and '.join(file.name for file in files)}. Give the one to use.")
    return _read_yaml(files[0], with_test) if files else _read_folders(path, with_test)


def _data_files(folder: Path) -> list[Path]:
    """Those that name the classes or, failing that, give a path as `train`, which a space never does."""
    texts = {}
    for file in files_in(folder, YAML_SUFFIXES, 1):
        with nullcontext() if file.stem.lower().startswith("data") else suppress(InputError):  # not the dataset's
            texts[file] = read_text(file)
    for pattern in (r"""(^|[{,])[ \t]{0,8}["']?(names|nc)["']?[ \t]{0,8}:""", r"^train:[ \t]{0,8}[^\s{[#]"):
        if files := [file for file, text in texts.items() if re.search(pattern, text, re.MULTILINE | re.IGNORECASE)]:
            return files
    return []


def _read_yaml(file: Path, with_test: bool) -> Listing:
    document = read_document(file)
    keys = {key.lower(): value for key, value in document.entries().items() if not value.is_empty}
    listing, paths = Listing(_classes(file, document, keys), {}), SplitPaths(file.parent, keys.get("path"))
    found: dict[str, list[Path]] = {}
    optional = ("val", "test") if "roboflow" in keys else ("test",)
    for split, names in SPLIT_NAMES.items():
        given = [keys[name] for name in names if name in keys]
        if len({tuple(item.text for item in place.items()) for place in given}) > 1:
            given[1].fail(f"the {split} split is given twice. Keep one.")
        items = given[0].items() if given else []
        # Exporters name a test folder whether or not they wrote one, and Roboflow a validation folder too.
        if (split == "test" and not with_test) or (split in optional and not all(map(paths.readings, items))):
            continue
        for item in items:
            with listing.findings:
                found.setdefault(split, []).extend(paths.images(item, listing.findings))
    _add_labels(listing, found, with_test, keypoints="kpt_shape" in keys)
    if not paths.used_lists:  # a list may leave images out on purpose
        _note_orphans(listing)
    return listing


def _read_folders(folder: Path, with_test: bool) -> Listing | None:
    if not (names := _name_files(folder)):
        return None
    found = by_split(files_in(folder, images.SUFFIXES), folder)
    # Labelling tools leave a classes.txt in datasets of other formats too.
    find = Finder()
    if not any(find(_labels_file(image, find)) for own in found.values() for image in own):
        return None
    listing = Listing(_names_in(names), {})
    lists = {split_named(file.stem): file for file in files_in(folder, {".txt"}, 1) if is_split_name(file.stem)}
    if is_listed := {"train", "val"} <= lists.keys():  # as Darknet has them
        found = {str(split): SplitPaths(folder, None).in_list(file, listing.findings) for split, file in lists.items()}
    _add_labels(listing, found, with_test, keypoints=False)
    if not is_listed:
        _note_orphans(listing)
    return listing


def _is_name_file(file: Path) -> bool:
    return file.name.lower() == "classes.txt" or file.suffix.lower() in (".names", ".labels")


def _name_files(folder: Path) -> list[Path]:
    """The uppermost ones."""
    files = list(filter(_is_name_file, files_in(folder, NAME_SUFFIXES, 3)))
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]


def _names_in(files: list[Path]) -> list[str]:
    first, *others = ([name for _, name in rows_of(file, MAX_BYTES)] for file in files)
    for file, names in zip(files[1:], others, strict=True):
        if names != first:
            raise InputError(f"{files[0]} and {file} list different classes. Make them agree.")
    return first


def _classes(file: Path, document: Place, keys: dict[str, Place]) -> list[str]:
    count = Whole(1, high=100_000).parse(keys["nc"]) if "nc" in keys else None
    if (names := keys.get("names")) is None:
        if not (beside := _name_files(file.parent)) and count is None:
            document.fail("`names` is missing. List the classes, as in `names: [cat, dog]`.")
        classes = _names_in(beside) if beside else [str(index) for index in range(count or 0)]
    elif names.is_mapping:
        by_index = names.entries()
        if by_index.keys() != {str(index) for index in range(len(by_index))}:
            names.fail(f"class ids must run from 0 to {len(by_index) - 1} without gaps.")
        classes = [by_index[str(index)].text for index in range(len(by_index))]
    elif not names.is_list and Path(names.text).suffix.lower() in NAME_SUFFIXES:
        classes = _names_in([SplitPaths(file.parent, None).locate(names)])
    else:
        classes = [item.text for item in names.items()]
    if count not in (None, len(classes)):
        keys["nc"].fail(f"it says {count} classes, but `names` has {len(classes)}.")
    return classes


def _labels_file(image: Path, find: Finder) -> Path:
    """Under the `labels` folder that mirrors `images`, or else beside the image."""
    beside, parts = image.with_suffix(".txt"), image.parts
    for index in reversed(range(len(parts) - 1)):
        if parts[index].lower() in ("images", "jpegimages"):
            mirrored = Path(*parts[:index], "labels", *parts[index + 1 : -1], beside.name)
            return find(mirrored) or find(beside) or mirrored
    return beside


def _add_labels(listing: Listing, found: dict[str, list[Path]], with_test: bool, *, keypoints: bool) -> None:
    find = Finder()
    for split, paths in found.items():
        listing.splits[split] = [Entry(image, _labels_file(image, find), normalised=True) for image in paths]
        for entry in listing.splits[split] if with_test or split != "test" else ():
            for number, row in label_rows(entry, find, listing.findings):
                with listing.findings:
                    words = row.split()[: 5 if keypoints else None]
                    entry.boxes.append(Box(*_box(words, entry.place(number), len(listing.classes)), number))


def _note_orphans(listing: Listing) -> None:
    used = {entry.labels_file for entries in listing.splits.values() for entry in entries}
    for folder in sorted(filter(Path.is_dir, {file.parent for file in used})):
        unused = (file for file in files_in(folder, {".txt"}, 1) if file not in used and not _is_name_file(file))
        listing.findings.flaws[ORPHANS] += [str(file) for file in unused if not file.name.upper().startswith("README")]


def _box(words: list[str], place: str, classes: int) -> tuple[int, tuple[float, ...]]:
    label, *values = numbers(words, place)
    if not label.is_integer() or not 0 <= label < classes:
        raise InputError(f"{place}: class {label:g} is not among the {classes} names, which count from 0.")
    if len(values) < 4:
        raise InputError(f"{place}: expected `class x y width height`, found {len(values) + 1} columns.")
    values = values[: len(values) // 2 * 2]  # an odd last column is a confidence
    if max(map(abs, values)) > LARGEST_COORDINATE:
        raise InputError(f"{place}: {max(values):g} looks like pixels. Divide by the image's width and height.")
    if len(values) > 4:  # a polygon
        xs, ys = values[::2], values[1::2]
        return int(label), (min(xs), min(ys), max(xs), max(ys))
    x, y, width, height = values
    return int(label), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
