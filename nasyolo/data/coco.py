"""COCO JSON datasets: one file for each split, in an `annotations` folder or beside the images."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from nasyolo.data.findings import Findings
from nasyolo.data.listing import (
    SPLIT_NAMES,
    Box,
    Entry,
    Listing,
    around_rotated,
    is_split_name,
    numbers,
    other_subset,
    split_named,
)
from nasyolo.data.lookup import MOST_PARTS, Finder, files_in, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text

# The official dataset keeps other tasks' files in the same folder.
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
MOST_BYTES = 2 << 30
# A real file has several times as many, where one of nothing but brackets would fill the memory.
LEAST_BYTES_A_BRACKET = 8
UNUSED = "COCO files whose names give no split, left out"
MALFORMED = (KeyError, TypeError, AttributeError)


def read(path: Path, *, with_test: bool) -> Listing | None:
    if path.is_file() and path.suffix.lower() != ".json":
        return None
    root = _root_of(path) if path.is_file() else path.parent if path.name.lower() == "annotations" else path
    findings = Findings()
    documents = _documents(path, root, findings, with_test=with_test)
    if not documents:
        return None
    try:
        classes = _classes([content for _, content in documents.values()])
        _refuse_classes_of_crowds(documents.values())
    except MALFORMED as error:
        files = " or ".join(str(file) for file, _ in documents.values())
        raise InputError(f"{files}: a category or annotation is not as COCO has them ({error!r}).") from None
    listing = Listing(classes, {}, findings)
    for split, (file, content) in documents.items():
        if split == "test" and not with_test:
            continue
        try:
            entries = _entries(_ImageFinder(root, split, file), content["images"], listing.findings)
            _add_boxes(entries, file, content, listing)
        except MALFORMED as error:
            raise InputError(f"{file}: an image or annotation is not as COCO has them ({error!r}).") from None
        listing.splits[split] = [entry for entry in entries.values() if entry]
    return listing


def _home_of(file: Path) -> Path:
    """The folder of its split, or else of the dataset."""
    return file.parents[1] if file.parent.name.lower() == "annotations" else file.parent


def _root_of(file: Path) -> Path:
    home = _home_of(file)
    return (
        home.parent if is_split_name(home.name) and split_named(file.stem) in (None, split_named(home.name)) else home
    )


def _split_of(file: Path) -> str | None:
    return split_named(file.stem if _root_of(file) == _home_of(file) else _home_of(file).name)


def _load(file: Path) -> dict[str, Any] | None:
    text = read_text(file, MOST_BYTES)
    # Other JSON may lie about, but a split's file that is empty or cut short must not be passed over.
    if '"images"' not in text and not _split_of(file):
        return None
    if text.count("[") + text.count("{") > 100_000 + len(text) // LEAST_BYTES_A_BRACKET:
        raise InputError(f"{file}: this JSON is nested too deeply, or is little but brackets.")
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except RecursionError, ValueError:
        raise InputError(f"{file}: this JSON is nested too deeply, or has a number that is too long.") from None
    return content if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys() else None


def _load_if_sound(file: Path) -> dict[str, Any] | None:
    """For a split that is wanted only for its classes."""
    with suppress(InputError, *MALFORMED):
        if (content := _load(file)) and _classes([content]):
            return content
    return None


def _documents(
    path: Path, root: Path, findings: Findings, *, with_test: bool
) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The file of each split. A named file brings the other splits' files with it."""
    nested = [f for f in files_in(root, {".json"}, 3) if f.parents[1] == root or _root_of(f) == root]
    files = [file for file in nested if not file.name.startswith(OTHER_TASKS)]
    loaded = {}
    if path.is_file():
        if (content := _load(path)) is None:
            raise InputError(f"{path}: a COCO file needs the keys `images`, `annotations` and `categories`.")
        own = _split_of(path)
        files = [file for file in files if own and _root_of(file) == root and _split_of(file) not in (own, None)]
        loaded[path] = content
    for file in files:
        if content := _load(file) if with_test or _split_of(file) != "test" else _load_if_sound(file):
            loaded[file] = content
    named = {file: content for file, content in loaded.items() if _split_of(file)}
    documents: dict[str, tuple[Path, dict[str, Any]]] = {}
    for file, content in (named if "train" in map(_split_of, named) else loaded).items():
        split = _split_of(file) or "train"
        if split in documents:
            raise InputError(f"{documents[split][0]} and {file} could both be the {split} split. Move one away.")
        documents[split] = file, content
    unused = sorted(loaded.keys() - {file for file, _ in documents.values()})
    findings.flaws[UNUSED] = list(map(str, unused))
    for file in (file for file in unused if file.stem.startswith("instances_")):
        with suppress(*MALFORMED):
            if unseen := _file_names(loaded[file]).difference(
                *(_file_names(content) for _, content in documents.values())
            ):
                name = file.stem.removeprefix("instances_")
                raise other_subset(file, name, len(unseen), "Merge it into a split's file")
    return {split: documents[split] for split in SPLIT_NAMES if split in documents}


def _file_names(content: dict[str, Any]) -> set[str]:
    return {image["file_name"] for image in content["images"]}


def _name(category: dict[str, Any]) -> str:
    return str(category["name"]).strip()


def _classes(documents: list[dict[str, Any]]) -> list[str]:
    """By name, because each file may number them its own way. The first file's order holds."""
    names: dict[str, None] = {}
    used, parents = set(), set()
    for content in documents:
        name_of = {str(c["id"]): _name(c) for c in sorted(content["categories"], key=lambda c: c["id"])}
        names |= dict.fromkeys(name_of.values())
        used |= {name_of.get(str(annotation["category_id"])) for annotation in content["annotations"]}
        parents |= {c.get("supercategory") for c in content["categories"] if c.get("supercategory") != c["name"]}
    return [name for name in names if name in used or name not in parents]


class _ImageFinder:
    """Tries the folders that a split's images may be in, and drops the leading parts of names that no longer hold."""

    def __init__(self, root: Path, split: str, file: Path) -> None:
        names = [file.stem.rpartition("_")[2], *SPLIT_NAMES[split]]
        folders = [home, home / "images", home / "data"] if (home := _home_of(file)) != root else []
        folders += [root / layout.format(name) for name in names for layout in ("{}", "images/{}", "{}/images")]
        folders += [root / "images", root / "data", root / "JPEGImages", root]
        self.file, self._usual, self._find = file, root / split, Finder()
        self._folders = list(filter(None, map(self._find, folders)))

    def __call__(self, name: str) -> Path:
        parts = portable(name).parts[-MOST_PARTS:]
        # An absolute path comes last, as it may lead to the original of this copy.
        for end in sorted((parts[start:] for start in range(len(parts))), key=lambda end: end[0] == "/"):
            for folder in self._folders:
                if (image := self._find(folder.joinpath(*end))) and image.is_file():
                    return image
        raise InputError(f"{self.file}: the image '{name}' was not found. Put it in {self._usual}.")


def _entries(find: _ImageFinder, images: list[dict[str, Any]], findings: Findings) -> dict[str, Entry | None]:
    """By id, with None for an image that has an error."""
    entries: dict[str, Entry | None] = {}
    names: dict[Path, str] = {}
    for image in images:
        with findings:
            if (key := str(image["id"])) in entries:
                raise InputError(f"{find.file}: two images have the id {key}.")
            entries[key], name = None, image["file_name"]
            if portable(other := names.setdefault(path := find(name), name)) != portable(name):
                raise InputError(f"{find.file}: '{other}' and '{name}' could both be {path}. Restore their folders.")
            size = image.get("width"), image.get("height")
            entries[key] = Entry(path, find.file, stated_size=size, numbered="annotation")
    return entries


def _add_boxes(entries: dict[str, Entry | None], file: Path, content: dict[str, Any], listing: Listing) -> None:
    labels = {name: label for label, name in enumerate(listing.classes)}
    label_of = {str(c["id"]): labels[_name(c)] for c in content["categories"] if _name(c) in labels}
    for index, annotation in enumerate(content["annotations"]):
        with listing.findings:
            place = f"{file}, annotation {(number := annotation.get('id', index))}"
            for key, known in (("image_id", entries), ("category_id", label_of)):
                if str(annotation[key]) not in known:
                    raise InputError(f"{place}: the file lists no {key} {annotation[key]}.")
            corners = around_rotated(_corners(annotation, place), _cvat_attributes(annotation).get("rotation"), place)
            ignored = _is_crowd(annotation) or _is_set(annotation, "ignore")
            box = Box(label_of[str(annotation["category_id"])], corners, number, ignored)
            if entry := entries[str(annotation["image_id"])]:
                entry.boxes.append(box)


def _is_set(annotation: dict[str, Any], flag: str) -> bool:
    return str(annotation.get(flag)).lower() in ("1", "1.0", "true")


def _cvat_attributes(annotation: dict[str, Any]) -> dict[str, Any]:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_masked(annotation: dict[str, Any]) -> bool:
    return isinstance(annotation.get("segmentation"), dict)


def _is_crowd(annotation: dict[str, Any]) -> bool:
    """CVAT, known by its `occluded`, sets the flag on every object that was drawn with a brush."""
    is_brushed = _is_masked(annotation) and "occluded" in _cvat_attributes(annotation)
    return _is_set(annotation, "iscrowd") and not is_brushed


def _refuse_classes_of_crowds(documents: Iterable[tuple[Path, dict[str, Any]]]) -> None:
    """A class of nothing but crowds would be neither learnt nor scored. With masks, they may be single objects."""
    crowds, others = dict[str | None, Path](), set[str | None]()
    for file, content in documents:
        name_of = {str(category["id"]): _name(category) for category in content["categories"]}
        for annotation in content["annotations"]:
            name = name_of.get(str(annotation["category_id"]))
            crowds.setdefault(name, file) if _is_crowd(annotation) and _is_masked(annotation) else others.add(name)
    for name, file in crowds.items():
        if name not in others:
            raise InputError(
                f"{file}: every '{name}' has `iscrowd: 1`, as CVAT writes the masks of single objects, so the class "
                "would be ignored. Set `iscrowd: 0` if they are objects, or `ignore: 1` in its place if they are not."
            )


def _corners(annotation: dict[str, Any], place: str) -> tuple[float, ...]:
    box, polygons = annotation.get("bbox") or (), annotation.get("segmentation")
    if not box and isinstance(polygons, list) and (values := numbers(chain.from_iterable(polygons), place))[1:]:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    if len(box) != 4:
        raise InputError(f"{place}: `bbox` must be [x, y, width, height].")
    x, y, width, height = numbers(box, place)
    return x, y, x + width, y + height
