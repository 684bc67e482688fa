"""Pascal VOC datasets: an XML file for each image, split by `ImageSets/Main` or by folder."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from nasyolo.data import images as image_files
from nasyolo.data.findings import Findings
from nasyolo.data.listing import (
    MOST_LABEL_BYTES,
    MOST_LIST_BYTES,
    SPLIT_NAMES,
    Box,
    Entry,
    Listing,
    numbers,
    rows_of,
    split_among,
    split_named,
)
from nasyolo.data.lookup import files_in, portable, spelling
from nasyolo.errors import InputError
from nasyolo.files import read_text

CORNERS = ("xmin", "ymin", "xmax", "ymax")
OWN_FOLDERS = ("annotations", "imagesets")
MOST_TAGS = 500_000
UNDESCRIBED = "Images with no XML file, left out"

ByStem = dict[str, list[Path]]


def read(path: Path) -> Listing | None:
    if (root := _root(path)) is None:
        return None
    findings, trees = Findings(), dict[Path, Element | None]()
    for file in files_in(root, {".xml"}):
        trees[file] = None
        with findings:
            trees[file] = _parse(file)
    trees = {file: tree for file, tree in trees.items() if tree is None or tree.tag == "annotation"}
    if not trees:
        return None
    names = {_name(item) for tree in trees.values() if tree is not None for item in tree.findall("object")}
    labels = {name: label for label, name in enumerate(sorted(names - {""}))}
    # The Segmentation folders hold masks, under their images' names.
    images = [i for i in files_in(root, image_files.SUFFIXES) if not i.parent.name.startswith("Segmentation")]
    listing, by_stem, lists = Listing(list(labels), {}, findings), _by_stem(images), _split_lists(root)
    for split, files in (_listed(lists, list(trees), findings) if lists else _by_folder(root, list(trees))).items():
        listing.splits[split] = []
        for file in files:
            with findings:
                if (tree := trees[file]) is not None:
                    listing.splits[split].append(_entry(file, tree, by_stem, labels, findings))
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
    text = read_text(file, MOST_LABEL_BYTES)
    if text.count("<") > MOST_TAGS:
        raise InputError(f"{file}: an XML file may have at most {MOST_TAGS:,} tags.")
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, DefusedXmlException) as error:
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


def _by_folder(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for file in files:
        splits.setdefault(split_among(file.relative_to(root).parts[:-1]) or "train", []).append(file)
    return splits


def _listed(lists: list[Path], files: list[Path], findings: Findings) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    by_stem = _by_stem(files)
    for list_file in lists:
        members = splits[split_named(list_file.stem) or "trainval"] = []
        for number, name in rows_of(list_file, MOST_LIST_BYTES):
            with findings:
                written, place = portable(name), f"{list_file}, line {number}"
                if not (named := _named(written.name, by_stem) or _named(written.stem, by_stem)):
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
            corners = numbers(words, f"{entry.place(number)}, <bndbox>")
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            entry.boxes.append(Box(labels[_name(item)], corners, number, difficult))
    return entry


def _name(item: Element) -> str:
    return (item.findtext("name") or "").strip()
