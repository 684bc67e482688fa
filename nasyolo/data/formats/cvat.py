"""Reads CVAT's own XML, for images and for video: an `annotations.xml` beside an `images` folder."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element

from nasyolo.data.findings import Findings
from nasyolo.data.formats import NO_AREA, Box, Entry, Listing
from nasyolo.data.formats.parsing import (
    MAX_LIST_BYTES,
    class_name,
    enclose_rotated,
    parse_numbers,
    polygon_box,
    read_xml,
)
from nasyolo.data.formats.splits import CVAT_SUBSET, by_split, split_named, subset_error
from nasyolo.data.images import SUFFIXES
from nasyolo.data.paths import PathFinder, files_in
from nasyolo.utils.errors import InputError

MAX_TAGS = 5_000_000
# The attributes that place each kind of shape.
SHAPES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
    "polygon": (),
}
WITHOUT_AREA = ("polyline", "points", "skeleton", "cuboid")


def read(path: Path, *, with_test: bool) -> Listing | None:
    root = path if path.is_dir() else path.parent
    found = (
        [file for file in files_in(root, {".xml"}, 2) if "annotations" in file.stem.lower()]
        if path.is_dir()
        else [path]
    )
    trees = {file: read_xml(file, MAX_LIST_BYTES, MAX_TAGS) for file in found if file.suffix.lower() == ".xml"}
    if not (images := {file: _images(tree, file) for file, tree in trees.items() if tree.tag == "annotations"}):
        return None
    # The classes are in the order of the task's labels. A label of another kind, such as a tag, is no class.
    declared = (class_name(name.text) for tree in trees.values() for name in tree.iterfind("meta/*/labels/label/name"))
    used = {class_name(s.get("label")) for image in chain(*images.values()) for s in image if s.tag in SHAPES} - {""}
    listing = Listing([name for name in dict.fromkeys([*declared, *sorted(used)]) if name in used])
    labels, find = {name: label for label, name in enumerate(listing.classes)}, PathFinder()
    for folder_split, files in by_split(images, root).items():
        for file in files:
            splits = _splits_of_subsets(images[file], file)
            for image in images[file]:
                split = splits[image.get("subset", "")] or folder_split
                with (findings := listing.findings if with_test or split != "test" else Findings()):
                    listing.splits.setdefault(split, []).append(_entry(file, image, labels, find, findings))
    return listing


def _images(tree: Element, file: Path) -> list[Element]:
    """Return an `<image>` for each image. A video's file has tracks instead, with a shape for each frame."""
    if not (tracks := tree.findall("track")):
        return tree.findall("image")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise InputError(f"{file}: it holds the tracks of several tasks. Export it as 'CVAT for images'.")
    names = {image.stem: image.relative_to(file.parent).as_posix() for image in files_in(file.parent, SUFFIXES)}
    frames = {stem: Element("image", name=name) for stem, name in names.items() if stem.startswith("frame_")}
    for track in tracks:
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            if (frame := frames.get(stem := f"frame_{shape.get('frame', ''):0>6}")) is None:
                raise InputError(f"{file}: the image '{stem}' was not found. Export it again with 'Save images'.")
            shape.set("label", track.get("label", ""))
            frame.append(shape)
    return list(frames.values())


def _splits_of_subsets(images: list[Element], file: Path) -> dict[str, str | None]:
    """Return the split that each subset names. Beside such subsets, one that names none is an error."""
    subsets = [image.get("subset", "") for image in images]
    splits = {name: split_named(name) for name in dict.fromkeys(subsets)}
    for name in (name for name, split in splits.items() if not split and "train" in splits.values()):
        raise subset_error(
            file, name or CVAT_SUBSET, subsets.count(name), "Give its tasks the subset Train or Validation"
        )
    return splits


def _entry(file: Path, image: Element, labels: dict[str, int], find: PathFinder, findings: Findings) -> Entry:
    name, folder = image.get("name", ""), file.parent / "images"
    if not (path := find.under([folder / image.get("subset", ""), folder, file.parent], name)):
        raise InputError(f"{file}: the image '{name}' was not found. Put it in {folder}.")
    entry = Entry(path, file, stated_size=(image.get("width"), image.get("height")), unit=f"{name}, shape")
    for number, shape in enumerate(image, 1):
        with findings:
            if shape.tag in WITHOUT_AREA:
                findings.flaws[NO_AREA].append(entry.place(number))
            elif shape.tag in SHAPES:
                if not (label := class_name(shape.get("label"))):
                    raise InputError(f"{entry.place(number)}: it has no label.")
                entry.boxes.append(Box(labels[label], _corners(shape, entry.place(number)), number))
    return entry


def _corners(shape: Element, place: str) -> Sequence[float]:
    if shape.tag == "polygon":
        if len(values := parse_numbers(shape.get("points", "").replace(";", ",").split(","), place)) < 4:
            raise InputError(f"{place}: a polygon needs at least two points.")
        return polygon_box(values)
    x, y, across, down = values = parse_numbers((shape.get(key, "") for key in SHAPES[shape.tag]), place)
    if shape.tag == "box":
        return enclose_rotated(values, shape.get("rotation"), place)
    if shape.tag == "mask":
        return x, y, x + across, y + down
    angle = math.radians(parse_numbers([shape.get("rotation", 0)], place)[0])
    cos, sin = math.cos(angle), math.sin(angle)
    across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return x - across, y - down, x + across, y + down
