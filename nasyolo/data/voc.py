"""Pascal VOC datasets: an XML file for each image, split by `ImageSets/Main` or by folder."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from nasyolo.data import images as image_files
from nasyolo.data.findings import Findings
from nasyolo.data.listing import (
    CVAT_SUBSET,
    MOST_LABEL_BYTES,
    MOST_LIST_BYTES,
    SPLIT_NAMES,
    UNLABELLED,
    Box,
    Entry,
    Listing,
    around_rotated,
    by_split,
    numbers,
    other_subset,
    rows_of,
    split_named,
)
from nasyolo.data.lookup import files_in, portable, spelling
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_file

CORNERS = ("xmin", "ymin", "xmax", "ymax")
OWN_FOLDERS = ("annotations", "imagesets")
MOST_TAGS = 500_000
UNLISTED = "XML files that are in no list, left out"
UNDESCRIBED = "Images with no XML file, left out"

ByStem = dict[str, list[Path]]


def read(path: Path, *, with_test: bool) -> Listing | None:
    if (root := _root(path)) is None or not (files := files_in(root, {".xml"})):
        return None
    # The Segmentation folders hold masks, under their images' names.
    images = [i for i in files_in(root, image_files.SUFFIXES) if not i.parent.name.startswith("Segmentation")]
    findings, unreadable = Findings(), Findings()
    trees, by_stem = dict[Path, Element | None](), _by_stem(images)
    for file in files:
        if is_labels := file.parent.name.lower() == "annotations" or _named(file.stem, by_stem):
            trees[file] = None
        with unreadable if is_labels else suppress(InputError):
            trees[file] = _parse(file)
    trees = {file: tree for file, tree in trees.items() if tree is None or tree.tag == "annotation"}
    if not trees:
        return None
    names = {_name(item) for tree in trees.values() if tree is not None for item in tree.findall("object")}
    labels = {name: label for label, name in enumerate(sorted(names - {""}))}
    listing, lists = Listing(list(labels), {}, findings), _split_lists(root)
    wanted = [file for file in lists if with_test or split_named(file.stem) != "test"]
    splits = _listed(wanted, _by_stem(list(trees)), by_stem, findings) if lists else by_split(trees, root)
    needed = {file for split, members in splits.items() if split != "test" for file in members}
    broken = zip((file for file, tree in trees.items() if tree is None), unreadable.errors, strict=True)
    findings.errors[:0] = [error for file, error in broken if with_test or file in needed]
    for split, members in splits.items():
        listing.splits[split], own = [], findings if with_test or split != "test" else Findings()
        for file in members:
            with own:
                if file not in trees:
                    own.flaws[UNLABELLED].append(str(file))
                    listing.splits[split].append(Entry(file, file.with_suffix(".xml")))
                elif (tree := trees[file]) is not None:
                    listing.splits[split].append(_entry(file, tree, by_stem, labels, own))
    if lists and with_test:
        listed = {file for members in splits.values() for file in members}
        findings.flaws[UNLISTED] = [str(file) for file in trees if file not in listed]
    for file in files_in(lists[0].parent, {".txt"}, 1) if lists else ():
        if file.stem.lower() == CVAT_SUBSET:
            stems = {member.stem for members in splits.values() for member in members}
            if unused := {portable(row).name for _, row in rows_of(file, MOST_LIST_BYTES)} - stems:
                raise other_subset(file, file.stem, len(unused), "Add its lines to a split's list")
    if not lists and not findings.errors:
        described = {entry.image for entries in listing.splits.values() for entry in entries}
        findings.flaws[UNDESCRIBED] = [str(image) for image in images if image not in described]
    return listing


def _root(path: Path) -> Path | None:
    """The dataset's folder, given that or something inside it."""
    if path.is_file() and path.suffix.lower() not in (".xml", ".txt"):
        return None
    folder = path if path.is_dir() else path.parent
    if folder.name.lower() == "main":
        folder = folder.parent
    return folder.parent if folder.name.lower() in OWN_FOLDERS else folder


def _parse(file: Path) -> Element:
    require_file(file, MOST_LABEL_BYTES)
    if (content := file.read_bytes()).count(b"<") > MOST_TAGS:
        raise InputError(f"{file}: an XML file may have at most {MOST_TAGS:,} tags.")
    try:
        return ElementTree.fromstring(content.removeprefix(BOM_UTF8).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file}: this XML cannot be read ({error}).") from None


def _by_stem(files: list[Path]) -> ByStem:
    found: ByStem = {}
    for file in files:
        found.setdefault(spelling(file.stem), []).append(file)
    return found


def _named(stem: str, files: ByStem) -> list[Path]:
    alike = files.get(spelling(stem), [])
    return [file for file in alike if file.stem == stem] or alike


def _split_lists(root: Path) -> list[Path]:
    stems = {"trainval", *(name for names in SPLIT_NAMES.values() for name in names)}
    lists = [
        file
        for file in files_in(root, {".txt"})
        if file.stem.lower() in stems and file.parent.as_posix().lower().endswith(("/imagesets", "/imagesets/main"))
    ]
    if len(folders := {file.parent for file in lists}) > 1:
        raise InputError(
            f"{root} holds several sets of splits: {', '.join(sorted(map(str, folders)))}. Give one dataset."
        )
    return lists


def _listed(lists: list[Path], described: ByStem, images: ByStem, findings: Findings) -> dict[str, list[Path]]:
    """The XML file of each row or, where it has none, the image."""
    splits: dict[str, list[Path]] = {}
    for list_file in lists:
        members = splits[split_named(list_file.stem) or "trainval"] = []
        for number, name in rows_of(list_file, MOST_LIST_BYTES):
            with findings:
                written, place = portable(name), f"{list_file}, line {number}"
                stems = written.name, written.stem
                if not (
                    named := next(filter(None, (_named(s, own) for own in (described, images) for s in stems)), [])
                ):
                    raise InputError(f"{place}: there is no annotation file '{name}.xml'.")
                members.append(_nearest(named, {*written.parts, *list_file.parts, list_file.stem}, place))
    both, held_out = splits.pop("trainval", []), set(splits.get("val", []))
    splits.setdefault("train", [file for file in both if file not in held_out])
    return splits


def _nearest(files: list[Path], folders: set[str], place: object) -> Path:
    def closeness(file: Path) -> tuple[int, bool]:
        return len(set(file.parts[:-1]) & folders), file.parent.name.lower() in ("jpegimages", "images", "annotations")

    nearest, *others = sorted(files, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(nearest):
        raise InputError(f"{place}: this could mean {nearest} or {others[0]}. Move one away.")
    return nearest


def _entry(file: Path, tree: Element, images: ByStem, labels: dict[str, int], findings: Findings) -> Entry:
    # By the XML file's own name first: `<filename>` goes stale when files are renamed.
    named = _named(file.stem, images) or _named(portable(tree.findtext("filename") or "").stem, images)
    if not named:
        raise InputError(f"{file}: no image named '{file.stem}' was found for it.")
    size = tree.findtext("size/width"), tree.findtext("size/height")
    entry = Entry(_nearest(named, set(file.parts[:-1]), file), file, stated_size=size, numbered="object")
    for number, item in enumerate(tree.findall("object"), 1):
        with findings:
            if not _name(item):
                raise InputError(f"{entry.place(number)}: it has no <name>.")
            words = (item.findtext(f"bndbox/{key}", "") for key in CORNERS)
            corners: Sequence[float] = numbers(words, f"{entry.place(number)}, <bndbox>")
            attributes = {
                each.findtext("name"): each.findtext("value") for each in item.findall("attributes/attribute")
            }
            corners = around_rotated(corners, attributes.get("rotation"), entry.place(number))
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            entry.boxes.append(Box(labels[_name(item)], corners, number, difficult))
    return entry


def _name(item: Element) -> str:
    return (item.findtext("name") or "").strip()
