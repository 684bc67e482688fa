"""Reads LabelMe and X-AnyLabeling datasets: a JSON file of shapes for each image, split by folder."""

import math
import os
from collections.abc import Hashable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from nasyolo.data.findings import Findings
from nasyolo.data.formats import NO_AREA, Box, Entry, Listing
from nasyolo.data.formats.parsing import (
    class_name,
    limit_boxes,
    malformed_as_error,
    parse_numbers,
    polygon_box,
    read_json,
)
from nasyolo.data.formats.splits import by_split
from nasyolo.data.images import SUFFIXES
from nasyolo.data.paths import PathFinder, files_in, portable, spelling
from nasyolo.utils.errors import InputError
from nasyolo.utils.grouping import grouped

MAX_BYTES = 64 << 20  # a file may hold a copy of its image
WITHOUT_AREA = ("point", "points", "line", "linestrip")
WITHOUT_JSON = "Images with no JSON file, left out"


def read(path: Path, *, with_test: bool) -> Listing | None:
    if not path.is_dir() or not (files := files_in(path, {".json"})):
        return None
    images = grouped((spelling(image.stem), image) for image in files_in(path, SUFFIXES))
    documents = _load_all(files, set(images))
    if all(isinstance(content, InputError) for content in documents.values()):
        return None
    shapes = (shape for content in documents.values() if isinstance(content, dict) for shape in content["shapes"])
    names = {class_name(shape.get("label")) for shape in shapes if isinstance(shape, dict) and _has_area(shape)}
    listing, find = Listing(sorted(names - {""})), PathFinder()
    labels = {name: label for label, name in enumerate(listing.classes)}
    for split, members in by_split(documents, path).items():
        listing.splits[split], findings = [], listing.findings if with_test or split != "test" else Findings()
        for file in members:
            with findings, malformed_as_error(file, "LabelMe"):
                if isinstance(content := documents[file], InputError):
                    raise content
                image = _image(file, content, images.get(spelling(file.stem), []), find)
                entry = Entry(
                    image, file, stated_size=(content.get("imageWidth"), content.get("imageHeight")), unit="shape"
                )
                listing.splits[split].append(replace(entry, boxes=_boxes(entry, content["shapes"], labels, findings)))
    if not listing.findings.errors:
        used = {entry.image for entry in listing.entries}
        listing.findings.flaws[WITHOUT_JSON] = [str(image) for image in chain(*images.values()) if image not in used]
    return listing


def _load_all(files: list[Path], stems: set[str]) -> dict[Path, dict[str, Any] | InputError]:
    """Return each label file's content, or its error. Other JSON files are skipped."""
    documents: dict[Path, dict[str, Any] | InputError] = {}
    for file in files:
        try:
            content = read_json(file, MAX_BYTES)
        except InputError as error:
            documents |= {file: error} if spelling(file.stem) in stems else {}
            continue
        if isinstance(content, dict) and isinstance(content.get("shapes"), list):
            documents[file] = content | {"imageData": None}
    return documents


def _image(file: Path, content: dict[str, Any], namesakes: list[Path], find: PathFinder) -> Path:
    """An image of the same name beside the file comes first, because `imagePath` goes stale when files are renamed."""
    beside, written = [image for image in namesakes if image.parent == file.parent], content.get("imagePath") or ""
    if len(beside) == 1:
        return beside[0]
    if (image := find(file.parent / portable(written))) and image.is_file():
        return Path(os.path.normpath(image))
    if len(namesakes) > 1:
        raise InputError(f"{file}: this could mean {namesakes[0]} or {namesakes[1]}. Correct its `imagePath`.")
    if not namesakes:
        raise InputError(f"{file}: the image '{written or file.stem}' was not found. Put it beside this file.")
    return namesakes[0]


def _has_area(shape: dict[str, Any]) -> bool:
    return shape.get("shape_type") not in WITHOUT_AREA


def _boxes(entry: Entry, shapes: list[dict[str, Any]], labels: dict[str, int], findings: Findings) -> list[Box]:
    limit_boxes(len(shapes), entry.labels_file)
    boxes: dict[Hashable, Box] = {}
    for number, shape in enumerate(shapes, 1):
        place, kind = entry.place(number), shape.get("shape_type") or "polygon"
        if not _has_area(shape):
            findings.flaws[NO_AREA].append(place)
            continue
        if not (name := class_name(shape["label"])):
            raise InputError(f"{place}: it has no label.")
        if len(values := parse_numbers((value for x, y in shape["points"] for value in (x, y)), place)) < 4:
            raise InputError(f"{place}: a {kind} needs at least two points.")
        if kind == "circle":  # its centre, and a point on it
            radius = math.dist(values[:2], values[2:4])
            values = [value + side * radius for side in (-1, 1) for value in values[:2]]
        # Polygons of one class and group are the visible parts of one object.
        key = (name, shape["group_id"]) if kind == "polygon" and shape.get("group_id") is not None else number
        values += boxes[key].corners if key in boxes else ()
        boxes[key] = Box(labels[name], polygon_box(values), number, shape.get("difficult") is True)
    return list(boxes.values())
