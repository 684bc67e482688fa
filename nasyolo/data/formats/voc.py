"""Reads Pascal VOC datasets: an XML file for each image, split by `ImageSets/Main` or by folder."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from nasyolo.data.findings import Findings
from nasyolo.data.formats import UNLABELLED, Box, Entry, Listing
from nasyolo.data.formats.parsing import (
    MAX_LABEL_BYTES,
    class_name,
    enclose_rotated,
    parse_numbers,
    read_rows,
    read_xml,
)
from nasyolo.data.formats.splits import CVAT_SUBSET, SPLIT_NAMES, by_split, split_named, subset_error
from nasyolo.data.images import SUFFIXES
from nasyolo.data.paths import files_in, portable, spelling
from nasyolo.utils.errors import InputError
from nasyolo.utils.grouping import grouped

CORNERS = ("xmin", "ymin", "xmax", "ymax")
MAX_TAGS = 500_000
UNLISTED = "XML files that are in no list, left out"
WITHOUT_XML = "Images with no XML file, left out"

ByStem = dict[str, list[Path]]


def read(path: Path, *, with_test: bool) -> Listing | None:
    if (root := _dataset_folder(path)) is None or not (files := files_in(root, {".xml"})):
        return None
    # The Segmentation folders hold masks that are named like their images.
    images = [image for image in files_in(root, SUFFIXES) if not image.parent.name.startswith("Segmentation")]
    images_by_stem = _by_stem(images)
    if not (trees := _parse_all(files, images_by_stem)):
        return None
    names = {_name(item) for tree in trees.values() if isinstance(tree, Element) for item in tree.findall("object")}
    labels = {name: label for label, name in enumerate(sorted(names - {""}))}
    listing, lists = Listing(list(labels), findings=(findings := Findings())), _split_lists(root)
    wanted = [file for file in lists if with_test or split_named(file.stem) != "test"]
    splits = _read_lists(wanted, _by_stem(list(trees)), images_by_stem, findings) if lists else by_split(trees, root)
    needed = trees if with_test else {file for split, members in splits.items() if split != "test" for file in members}
    findings.errors[:0] = [error for file, error in trees.items() if isinstance(error, str) and file in needed]
    for split, members in splits.items():
        listing.splits[split], split_findings = [], findings if with_test or split != "test" else Findings()
        for file in members:
            with split_findings:
                if file not in trees:
                    split_findings.flaws[UNLABELLED].append(str(file))
                    listing.splits[split].append(Entry(file, file.with_suffix(".xml")))
                elif isinstance(tree := trees[file], Element):
                    listing.splits[split].append(_entry(file, tree, images_by_stem, labels, split_findings))
    if lists:
        listed = {file for members in splits.values() for file in members}
        _refuse_unused_subsets(lists[0].parent, listed)
        findings.flaws[UNLISTED] = [str(file) for file in trees if with_test and file not in listed]
    elif not findings.errors:
        used = {entry.image for entry in listing.entries}
        findings.flaws[WITHOUT_XML] = [str(image) for image in images if image not in used]
    return listing


def _dataset_folder(path: Path) -> Path | None:
    if path.is_file() and path.suffix.lower() not in (".xml", ".txt"):
        return None
    folder = path if path.is_dir() else path.parent
    if folder.name.lower() == "main":
        folder = folder.parent
    return folder.parent if folder.name.lower() in ("annotations", "imagesets") else folder


def _parse_all(files: list[Path], images: ByStem) -> dict[Path, Element | str]:
    """Return the tree of each label file, or its error message. Other XML files are skipped."""
    trees: dict[Path, Element | str] = {}
    for file in files:
        try:
            if (tree := read_xml(file, MAX_LABEL_BYTES, MAX_TAGS)).tag == "annotation":
                trees[file] = tree
        except InputError as error:
            if file.parent.name.lower() == "annotations" or _with_stem(file.stem, images):
                trees[file] = str(error)
    return trees


def _by_stem(files: list[Path]) -> ByStem:
    return grouped((spelling(file.stem), file) for file in files)


def _with_stem(stem: str, files: ByStem) -> list[Path]:
    alike = files.get(spelling(stem), [])
    return [file for file in alike if file.stem == stem] or alike


def _split_lists(root: Path) -> list[Path]:
    stems = {"trainval", *(name for names in SPLIT_NAMES.values() for name in names)}
    lists = [file for file in files_in(root, {".txt"}) if file.stem.lower() in stems]
    lists = [file for file in lists if file.parent.as_posix().lower().endswith(("/imagesets", "/imagesets/main"))]
    if len(folders := sorted({str(file.parent) for file in lists})) > 1:
        raise InputError(f"{root} holds several sets of splits: {', '.join(folders)}. Give one dataset.")
    return lists


def _read_lists(lists: list[Path], xml_files: ByStem, images: ByStem, findings: Findings) -> dict[str, list[Path]]:
    """Return each split's XML files. An image that has no XML file stands for itself."""
    splits: dict[str, list[Path]] = {}
    for list_file in lists:
        members = splits[split_named(list_file.stem) or "trainval"] = []
        for number, name in read_rows(list_file):
            with findings:
                written, place = portable(name), f"{list_file}, line {number}"
                matches = (_with_stem(s, files) for files in (xml_files, images) for s in (written.name, written.stem))
                if not (found := next(filter(None, matches), None)):
                    raise InputError(f"{place}: there is no annotation file '{name}.xml'.")
                members.append(_nearest(found, {*written.parts, *list_file.parts, list_file.stem}, place))
    trainval, val = splits.pop("trainval", []), set(splits.get("val", []))
    splits.setdefault("train", [file for file in trainval if file not in val])
    return splits


def _refuse_unused_subsets(folder: Path, listed: set[Path]) -> None:
    for file in files_in(folder, {".txt"}, 1):
        if file.stem.lower() == CVAT_SUBSET:
            stems = {member.stem for member in listed}
            if missed := {portable(row).name for _, row in read_rows(file)} - stems:
                raise subset_error(file, file.stem, len(missed), "Add its lines to a split's list")


def _nearest(files: list[Path], folders: set[str], place: object) -> Path:
    """Return the file whose path has the most of these folder names. A tie is an error."""

    def closeness(file: Path) -> tuple[int, bool]:
        return len(set(file.parts[:-1]) & folders), file.parent.name.lower() in ("jpegimages", "images", "annotations")

    nearest, *others = sorted(files, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(nearest):
        raise InputError(f"{place}: this could mean {nearest} or {others[0]}. Move one away.")
    return nearest


def _entry(file: Path, tree: Element, images: ByStem, labels: dict[str, int], findings: Findings) -> Entry:
    # The XML file's name comes first, because `<filename>` goes stale when files are renamed.
    found = _with_stem(file.stem, images) or _with_stem(portable(tree.findtext("filename") or "").stem, images)
    if not found:
        raise InputError(f"{file}: no image named '{file.stem}' was found for it.")
    size = tree.findtext("size/width"), tree.findtext("size/height")
    entry = Entry(_nearest(found, set(file.parts[:-1]), file), file, stated_size=size, unit="object")
    for number, item in enumerate(tree.findall("object"), 1):
        with findings:
            place = entry.place(number)
            if not _name(item):
                raise InputError(f"{place}: it has no <name>.")
            difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
            entry.boxes.append(Box(labels[_name(item)], _corners(item, place), number, difficult))
    return entry


def _corners(item: Element, place: str) -> Sequence[float]:
    if item.find("bndbox") is None and item.find("robndbox") is not None:  # roLabelImg's, with the angle in radians
        words = (item.findtext(f"robndbox/{key}", "") for key in ("cx", "cy", "w", "h", "angle"))
        x, y, width, height, angle = parse_numbers(words, f"{place}, <robndbox>")
        return enclose_rotated(
            (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle), place
        )
    corners = parse_numbers((item.findtext(f"bndbox/{key}", "") for key in CORNERS), f"{place}, <bndbox>")
    return enclose_rotated(corners, item.findtext("attributes/attribute[name='rotation']/value"), place)


def _name(item: Element) -> str:
    return class_name(item.findtext("name"))
