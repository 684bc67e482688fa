"""COCO JSON datasets: one file for each split, in an `annotations` folder or beside the images."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

from nasyolo.data.findings import Findings
from nasyolo.data.listing import SPLIT_NAMES, Box, Entry, Listing, numbers, split_named
from nasyolo.data.lookup import MOST_PARTS, Finder, files_in, portable
from nasyolo.errors import InputError
from nasyolo.files import read_text

# The official dataset keeps other tasks' files in the same folder.
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")
MOST_BYTES = 2 << 30
MALFORMED = (KeyError, TypeError, AttributeError)


def read(path: Path) -> Listing | None:
    if path.is_file() and path.suffix.lower() != ".json":
        return None
    root = path if path.is_dir() else _root_of(path)
    documents = _documents(path, root)
    if not documents:
        return None
    try:
        classes = _classes([content for _, content in documents.values()])
    except MALFORMED as error:
        files = " or ".join(str(file) for file, _ in documents.values())
        raise InputError(f"{files}: a category or annotation is not as COCO has them ({error!r}).") from None
    listing = Listing(classes, {})
    for split, (file, content) in documents.items():
        try:
            entries = _entries(_ImageFinder(root, split, file), content["images"], listing.findings)
            _add_boxes(entries, file, content, listing)
        except MALFORMED as error:
            raise InputError(f"{file}: an image or annotation is not as COCO has them ({error!r}).") from None
        listing.splits[split] = [entry for entry in entries.values() if entry]
    return listing


def _root_of(file: Path) -> Path:
    folder = file.parent
    return folder.parent if folder.name.lower() == "annotations" or _is_split_folder(folder) else folder


def _is_split_folder(folder: Path) -> bool:
    return any(folder.name.lower().rstrip("0123456789_-") in names for names in SPLIT_NAMES.values())


def _split_of(file: Path) -> str | None:
    return split_named(file.parent.name if _is_split_folder(file.parent) else file.stem)


def _load(file: Path) -> dict[str, Any] | None:
    text = read_text(file, MOST_BYTES)
    # Other JSON may lie about, but a split's file that is empty or cut short must not be passed over.
    if '"images"' not in text and not _split_of(file):
        return None
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file}: this JSON is nested too deeply, or has a number that is too long.") from None
    return content if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys() else None


def _documents(path: Path, root: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The file of each split. A named file brings the other splits' files with it."""
    files = [file for file in files_in(root, {".json"}, 2) if not file.name.startswith(OTHER_TASKS)]
    if path.is_file():
        if _load(path) is None:
            raise InputError(f"{path}: a COCO file needs the keys `images`, `annotations` and `categories`.")
        own = _split_of(path)
        others = [file for file in files if own and _root_of(file) == root and _split_of(file) not in (own, None)]
        files = [path, *others]
    loaded = {file: content for file in files if (content := _load(file))}
    named = {file: content for file, content in loaded.items() if _split_of(file)}
    documents: dict[str, tuple[Path, dict[str, Any]]] = {}
    for file, content in (named if "train" in map(_split_of, named) else loaded).items():
        split = _split_of(file) or "train"
        if split in documents:
            raise InputError(f"{documents[split][0]} and {file} could both be the {split} split. Move one away.")
        documents[split] = file, content
    return {split: documents[split] for split in SPLIT_NAMES if split in documents}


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
        folders = [file.parent, file.parent / "images"] if _is_split_folder(file.parent) else []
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
            crowd = annotation.get("iscrowd") in (1, "1")
            box = Box(label_of[str(annotation["category_id"])], _corners(annotation, place), number, crowd)
            if entry := entries[str(annotation["image_id"])]:
                entry.boxes.append(box)


def _corners(annotation: dict[str, Any], place: str) -> tuple[float, ...]:
    box, polygons = annotation.get("bbox") or (), annotation.get("segmentation")
    if not box and isinstance(polygons, list) and (values := numbers(chain.from_iterable(polygons), place))[1:]:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    if len(box) != 4:
        raise InputError(f"{place}: `bbox` must be [x, y, width, height].")
    x, y, width, height = numbers(box, place)
    return x, y, x + width, y + height
