"""Reads COCO JSON datasets: one file for each split, in an `annotations` folder or beside the images."""

from contextlib import suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from nasyolo.data.findings import Findings
from nasyolo.data.formats import Box, Entry, Listing
from nasyolo.data.formats.parsing import (
    class_name,
    enclose_rotated,
    malformed_as_error,
    parse_json,
    parse_numbers,
    polygon_box,
)
from nasyolo.data.formats.splits import SPLIT_NAMES, is_split_name, split_named, subset_error
from nasyolo.data.paths import PathFinder, files_in, portable
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text

# The official dataset keeps other tasks' files in the same folder. Those with boxes serve if there are no others.
TASKS_WITH_BOXES = ("person_keypoints_", "panoptic_")
OTHER_TASKS = ("captions_", "image_info_", "stuff_", *TASKS_WITH_BOXES)
KEYS = ("images", "annotations", "categories")
MAX_BYTES = 2 << 30
UNUSED = "COCO files whose names give no split, left out"

Json = dict[str, Any]


def read(path: Path, *, with_test: bool) -> Listing | None:
    if path.is_file() and path.suffix.lower() != ".json":
        return None
    root = _dataset_folder(path) if path.is_file() else path.parent if path.name.lower() == "annotations" else path
    loaded = _load_all(path, root, with_test)
    if not (files := _split_files(list(loaded))):
        return None
    documents = {file: loaded[file] for file in files.values()}
    listing = Listing(_classes(documents))
    listing.findings.flaws[UNUSED] = [str(file) for file in sorted(loaded) if file not in documents]
    _refuse_unused_subsets(loaded, documents)
    _refuse_crowd_classes(documents)
    for split, file in files.items():
        if with_test or split != "test":
            with malformed_as_error(file, "COCO"):
                entries = _entries(root, split, file, documents[file]["images"], listing.findings)
                _add_boxes(entries, file, documents[file], listing)
            listing.splits[split] = [entry for entry in entries.values() if entry]
    return listing


def _home_folder(file: Path) -> Path:
    """Return the folder that holds the file or its `annotations` folder. It is a split's folder or the dataset's."""
    return file.parents[1] if file.parent.name.lower() == "annotations" else file.parent


def _dataset_folder(file: Path) -> Path:
    home = _home_folder(file)
    is_split_folder = is_split_name(home.name) and split_named(file.stem) in (None, split_named(home.name))
    return home.parent if is_split_folder else home


def _split_of(file: Path) -> str | None:
    return split_named(file.stem if _dataset_folder(file) == _home_folder(file) else _home_folder(file).name)


def _load(file: Path) -> Json | None:
    """Return the file's content, or None if it is some other kind of JSON."""
    text = read_text(file, MAX_BYTES)
    # A split's file that is empty or cut short must give an error, and not be skipped.
    if '"images"' not in text and not _split_of(file):
        return None
    if not isinstance(content := parse_json(text, file), dict):
        return None
    missing, others = [key for key in KEYS if key not in content], content.keys() - KEYS
    if len(missing) == 1 and (near := get_close_matches(missing[0], others, 1, 0.8)):
        raise InputError(f"{file}: a COCO file needs the key `{missing[0]}`, and this one has `{near[0]}`. Rename it.")
    return None if missing else _without_stuff(content, file)


def _without_stuff(content: Json, file: Path) -> Json:
    """A panoptic file lists its segments by image, and some of them are background. Return its objects as usual."""
    with malformed_as_error(file, "COCO"):
        if not any("segments_info" in annotation for annotation in content["annotations"][:1]):
            return content
        things = {str(category["id"]): category for category in content["categories"] if category.get("isthing", 1)}
        segments = (s | {"image_id": a["image_id"]} for a in content["annotations"] for s in a["segments_info"])
        objects = [segment for segment in segments if str(segment["category_id"]) in things]
    return content | {"categories": list(things.values()), "annotations": objects}


def _load_unless_broken(file: Path) -> Json | None:
    with suppress(InputError):
        if (content := _load(file)) and _classes({file: content}):
            return content
    return None


def _load_all(path: Path, root: Path, with_test: bool) -> dict[Path, Json]:
    """Load the dataset's COCO files. If `path` is one split's file, load the other splits' files with it."""
    files = [file for file in files_in(root, {".json"}, 3) if root in (file.parents[1], _dataset_folder(file))]
    loaded = {}
    if path.is_file():
        if (content := _load(path)) is None:
            raise InputError(f"{path}: a COCO file needs the keys `images`, `annotations` and `categories`.")
        loaded[path], split = content, _split_of(path)
        files = [f for f in files if split and _dataset_folder(f) == root and _split_of(f) not in (split, None)]
    for task in [_task_of(path)] if path.is_file() else (None, *TASKS_WITH_BOXES):
        for file in (file for file in files if _task_of(file) == task):
            # Without `with_test`, the test split is needed only for its class names.
            if content := _load(file) if with_test or _split_of(file) != "test" else _load_unless_broken(file):
                loaded[file] = content
        if loaded:
            break
    return loaded


def _task_of(file: Path) -> str | None:
    return next(filter(file.name.startswith, OTHER_TASKS), None)


def _split_files(files: list[Path]) -> dict[str, Path]:
    """Return each split's file. A file whose name gives no split is the training split, unless another file is."""
    by_split: dict[str, Path] = {}
    for file in filter(_split_of, files) if "train" in map(_split_of, files) else files:
        split = _split_of(file) or "train"
        if by_split.setdefault(split, file) != file:
            raise InputError(f"{by_split[split]} and {file} could both be the {split} split. Move one away.")
    return {split: by_split[split] for split in SPLIT_NAMES if split in by_split}


def _refuse_unused_subsets(loaded: dict[Path, Json], used: dict[Path, Json]) -> None:
    for file in sorted(file for file in loaded if file not in used and file.stem.startswith("instances_")):
        with suppress(KeyError, TypeError):
            known = {image["file_name"] for content in used.values() for image in content["images"]}
            if missed := {image["file_name"] for image in loaded[file]["images"]} - known:
                name = file.stem.removeprefix("instances_")
                raise subset_error(file, name, len(missed), "Merge it into a split's file")


def _names_by_id(content: Json) -> dict[str, str]:
    names = {str(category["id"]): class_name(category["name"]) for category in content["categories"]}
    with suppress(ValueError):  # ids may be numbers that are stored as text, or words
        return {key: names[key] for key in sorted(names, key=float)}
    return dict(sorted(names.items()))


def _classes(documents: dict[Path, Json]) -> list[str]:
    """Return the class names, without unused parent categories. Files may number the same class differently."""
    names, used, parents = list[str](), set(), set()
    for file, content in documents.items():
        with malformed_as_error(file, "COCO"):
            name_of = _names_by_id(content)
            names += name_of.values()
            used |= {name_of.get(str(annotation["category_id"])) for annotation in content["annotations"]}
            parents |= {
                class_name(parent) for c in content["categories"] if (parent := c.get("supercategory")) != c["name"]
            }
    return [name for name in dict.fromkeys(names) if name in used or name not in parents]


def _image_folders(root: Path, split: str, file: Path) -> list[Path]:
    """Return the usual places for a split's images, the likeliest first."""
    names = [file.stem.rpartition("_")[2], *SPLIT_NAMES[split]]
    folders = [home, home / "images", home / "data"] if (home := _home_folder(file)) != root else []
    folders += [root / layout.format(name) for name in names for layout in ("{}", "images/{}", "{}/images")]
    return [*folders, root / "images", root / "data", root / "JPEGImages", root]


def _entries(root: Path, split: str, file: Path, images: list[Json], findings: Findings) -> dict[str, Entry | None]:
    """Return an entry for each image id, or None where the image has an error."""
    entries, names, find = dict[str, Entry | None](), dict[Path, str](), PathFinder()
    folders = list(filter(None, map(find, _image_folders(root, split, file))))
    for image in images:
        with findings:
            if (key := str(image["id"])) in entries:
                raise InputError(f"{file}: two images have the id {key}. Give them different ids.")
            entries[key], name = None, image["file_name"]
            if (path := find.under(folders, name)) is None:
                raise InputError(f"{file}: the image '{name}' was not found. Put it in {root / split}.")
            if portable(other := names.setdefault(path, name)) != portable(name):
                raise InputError(f"{file}: '{other}' and '{name}' could both be {path}. Restore their folders.")
            entries[key] = Entry(path, file, stated_size=(image.get("width"), image.get("height")), unit="annotation")
    return entries


def _add_boxes(entries: dict[str, Entry | None], file: Path, content: Json, listing: Listing) -> None:
    labels = {name: label for label, name in enumerate(listing.classes)}
    label_of = {key: labels[name] for key, name in _names_by_id(content).items() if name in labels}
    for index, annotation in enumerate(content["annotations"]):
        with listing.findings:
            place = f"{file}, annotation {(number := annotation.get('id', index))}"
            for key, known in (("image_id", entries), ("category_id", label_of)):
                if str(annotation[key]) not in known:
                    raise InputError(f"{place}: the file lists no {key} {annotation[key]}.")
            corners = enclose_rotated(_corners(annotation, place), _cvat_attributes(annotation).get("rotation"), place)
            ignored = _is_crowd(annotation) or _is_set(annotation, "ignore")
            if entry := entries[str(annotation["image_id"])]:
                entry.boxes.append(Box(label_of[str(annotation["category_id"])], corners, number, ignored))


def _corners(annotation: Json, place: str) -> tuple[float, ...]:
    box, polygons = annotation.get("bbox") or (), annotation.get("segmentation")
    if not box and isinstance(polygons, list) and (values := parse_numbers(chain.from_iterable(polygons), place))[1:]:
        return polygon_box(values)
    if len(box) != 4:
        raise InputError(f"{place}: `bbox` must be [x, y, width, height].")
    x, y, width, height = parse_numbers(box, place)
    return x, y, x + width, y + height


def _is_set(annotation: Json, flag: str) -> bool:
    return str(annotation.get(flag)).lower() in ("1", "1.0", "true")


def _cvat_attributes(annotation: Json) -> Json:
    return attributes if isinstance(attributes := annotation.get("attributes"), dict) else {}


def _is_crowd(annotation: Json) -> bool:
    # CVAT sets `iscrowd` on every mask that was drawn with a brush. Its files have `occluded`.
    is_brushed = _has_mask(annotation) and "occluded" in _cvat_attributes(annotation)
    return _is_set(annotation, "iscrowd") and not is_brushed


def _has_mask(annotation: Json) -> bool:
    return isinstance(annotation.get("segmentation"), dict)


def _refuse_crowd_classes(documents: dict[Path, Json]) -> None:
    """Raise if a class has only masked crowds. It would never be learnt, and its masks may be single objects."""
    crowds, others = dict[str | None, Path](), set[str | None]()
    for file, content in documents.items():
        name_of = _names_by_id(content)
        for annotation in content["annotations"]:
            name = name_of.get(str(annotation["category_id"]))
            crowds.setdefault(name, file) if _is_crowd(annotation) and _has_mask(annotation) else others.add(name)
    for name, file in crowds.items():
        if name not in others:
            raise InputError(
                f"{file}: every '{name}' has `iscrowd: 1`, so the class would be ignored. Set `iscrowd: 0` if they "
                "are single objects, as CVAT's masks are. If they are not, replace it with `ignore: 1`."
            )
