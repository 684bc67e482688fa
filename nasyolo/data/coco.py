"""COCO JSON datasets: one file for each split, in an `annotations` folder or beside the images."""

import json
from pathlib import Path
from typing import Any

from nasyolo.data.listing import SPLIT_NAMES, Box, Entry, Listing, files_in, numbers, split_named
from nasyolo.errors import InputError
from nasyolo.files import read_text

# The official dataset keeps other tasks' files in the same folder.
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_")


def read(path: Path) -> Listing | None:
    if path.is_file() and path.suffix.lower() != ".json":
        return None
    root = path if path.is_dir() else _root_of(path)
    documents = _documents(path, root)
    if not documents:
        return None
    try:
        classes = _classes([content for _, content in documents.values()])
    except (KeyError, TypeError, AttributeError) as error:
        files = " or ".join(str(file) for file, _ in documents.values())
        raise InputError(f"{files}: a category or annotation is not as COCO has them ({error!r}).") from None
    return Listing(classes, {split: _entries(root, split, *document, classes) for split, document in documents.items()})


def _root_of(file: Path) -> Path:
    folder = file.parent
    return folder.parent if folder.name.lower() == "annotations" or _is_split_folder(folder) else folder


def _is_split_folder(folder: Path) -> bool:
    return any(folder.name.lower().rstrip("0123456789_-") in names for names in SPLIT_NAMES.values())


def _split_of(file: Path) -> str | None:
    return split_named(file.parent.name if _is_split_folder(file.parent) else file.stem)


def _load(file: Path) -> dict[str, Any] | None:
    text = read_text(file)
    # Other JSON may lie about, but a split's file that is empty or cut short must not be passed over.
    if '"images"' not in text and not _split_of(file):
        return None
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    return content if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys() else None


def _documents(path: Path, root: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The file of each split. A named file brings the other splits' files with it."""
    files = [file for file in files_in(root, {".json"}, ["*", "*/*"]) if not file.name.startswith(OTHER_TASKS)]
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
    return documents


def _name(category: dict[str, Any]) -> str:
    return str(category["name"]).strip()


def _classes(documents: list[dict[str, Any]]) -> list[str]:
    """By name, because each file may number them its own way."""
    names: dict[str, None] = {}
    used, parents = set(), set()
    for content in documents:
        name_of = {str(c["id"]): _name(c) for c in sorted(content["categories"], key=lambda c: c["id"])}
        names |= dict.fromkeys(name_of.values())
        used |= {name_of.get(str(annotation["category_id"])) for annotation in content["annotations"]}
        parents |= {c.get("supercategory") for c in content["categories"] if c.get("supercategory") != c["name"]}
    return [name for name in names if name in used or name not in parents]


def _image_finder(root: Path, split: str, file: Path, first: str) -> tuple[Path, int]:
    """The folder of a file's images, and how many leading parts of their names to drop."""
    names = [file.stem.rpartition("_")[2], *SPLIT_NAMES[split]]
    folders = [file.parent, file.parent / "images"] if _is_split_folder(file.parent) else []
    folders += [root / layout.format(name) for name in names for layout in ("{}", "images/{}", "{}/images")]
    folders += [root / "images", root / "data", root / "JPEGImages", root]
    parts = _parts(first)
    for dropped in range(len(parts)):
        for folder in folders:
            if folder.joinpath(*parts[dropped:]).is_file():
                return folder, dropped
    raise InputError(f"{file}: the image '{first}' was not found. Put the images in {root / split}.")


def _parts(file_name: str) -> list[str]:
    return file_name.replace("\\", "/").strip("/").split("/")


def _entries(root: Path, split: str, file: Path, content: dict[str, Any], classes: list[str]) -> list[Entry]:
    if not content["images"]:
        return []
    label_of = {str(c["id"]): classes.index(_name(c)) for c in content["categories"] if _name(c) in classes}
    entries: dict[str, Entry] = {}
    try:
        folder, dropped = _image_finder(root, split, file, content["images"][0]["file_name"])
        for image in content["images"]:
            if str(image["id"]) in entries:
                raise InputError(f"{file}: two images have the id {image['id']}.")
            entries[str(image["id"])] = Entry(
                folder.joinpath(*_parts(image["file_name"])[dropped:]),
                file,
                stated_size=(image.get("width"), image.get("height")),
            )
        for index, annotation in enumerate(content["annotations"]):
            place = f"{file}, annotation {annotation.get('id', index)}"
            for key, known in (("image_id", entries), ("category_id", label_of)):
                if str(annotation[key]) not in known:
                    raise InputError(f"{place}: the file lists no {key} {annotation[key]}.")
            if len(annotation["bbox"]) != 4:
                raise InputError(f"{place}: `bbox` must be [x, y, width, height].")
            x, y, width, height = numbers(annotation["bbox"], place)
            crowd = annotation.get("iscrowd") in (1, "1")
            box = Box(label_of[str(annotation["category_id"])], (x, y, x + width, y + height), crowd)
            entries[str(annotation["image_id"])].boxes.append(box)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: an image or annotation is not as COCO has them ({error!r}).") from None
    return list(entries.values())
