"""Reads VisDrone detection datasets: a folder for each split, which holds `images` and `annotations`."""

import re
from pathlib import Path

from nasyolo.data import images
from nasyolo.data.dataset import ANY_CLASS
from nasyolo.data.formats import Box, Entry, Listing
from nasyolo.data.formats.parsing import parse_numbers, read_label_rows
from nasyolo.data.formats.splits import split_named
from nasyolo.data.paths import PathFinder, files_in
from nasyolo.utils.errors import InputError

# These are categories 1 to 10. Categories 0 (ignored region) and 11 (others) are not scored.
CLASSES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor".split()  # noqa: SIM905
COLUMNS = "left,top,width,height,score,category,truncation,occlusion"


def read(path: Path, *, with_test: bool) -> Listing | None:
    if not path.is_dir():
        return None
    root = path.parent if path.name.lower() == "annotations" else path
    files = [file for file in files_in(root, {".txt"}, 4) if file.parent.name.lower() == "annotations"]
    if not any(_has_visdrone_rows(file) for file in files[:20] if file.is_file()):
        return None
    listing, find = Listing(CLASSES), PathFinder()
    folders: dict[str, Path] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        split = split_named(str(folder.relative_to(root.parent))) or "train"
        if split == "test" and not with_test:
            continue
        if folders.setdefault(split, folder) != folder:
            raise InputError(f"{folders[split].parent} and {folder.parent} could both be the {split} split. Move one.")
        if (image_folder := find(folder.with_name("images"))) is None:
            raise InputError(f"{folder.parent} has annotations, but no `images` folder.")
        listing.splits[split] = []
        for image in files_in(image_folder, images.OTHER_SUFFIXES):
            if find(folder / f"{image.stem}.txt"):
                listing.findings.errors.append(images.unknown_format(image))
        for image in files_in(image_folder, images.SUFFIXES):
            entry = Entry(image, folder / f"{image.stem}.txt")
            listing.splits[split].append(entry)
            for number, row in read_label_rows(entry, find, listing.findings):
                with listing.findings:
                    if cells := row.replace('"', "").rstrip(",; \t"):
                        entry.boxes.append(_box(cells, entry.place(number), number))
    return listing


def _has_visdrone_rows(file: Path) -> bool:
    with file.open("rb") as content:
        return bool(re.search(rb'(?:\d+"?[,;][\s"]*){5}\d', content.read(200)))


def _box(row: str, place: str, number: int) -> Box:
    # In a row with semicolons, a comma is a decimal mark and must not split a number.
    values = parse_numbers(row.split(";") if ";" in row else re.split(r"\s*,\s*|\s+", row), place)
    if len(values) not in (6, 8):
        raise InputError(f"{place}: expected `{COLUMNS}`, found {len(values)} columns.")
    left, top, width, height, score, category = values[:6]
    if category not in range(len(CLASSES) + 2):
        raise InputError(f"{place}: VisDrone's categories run from 0 to {len(CLASSES) + 1}, and this is {category:g}.")
    label = int(category) - 1 if 1 <= category <= len(CLASSES) else ANY_CLASS
    return Box(label, (left, top, left + width, top + height), number, label == ANY_CLASS or score == 0)
