"""Pascal VOC datasets: an XML file for each image, split by `ImageSets/Main` or by folder."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from nasyolo.data.listing import IMAGE_SUFFIXES, SPLIT_NAMES, Box, Entry, Listing, files_in, numbers, split_named
from nasyolo.errors import InputError
from nasyolo.files import read_text

CORNERS = ("xmin", "ymin", "xmax", "ymax")
OWN_FOLDERS = ("annotations", "imagesets")


def read(path: Path) -> Listing | None:
    root = _root(path)
    if root is None:
        return None
    trees = {file: tree for file in files_in(root, {".xml"}) if (tree := _parse(file)).tag == "annotation"}
    if not trees:
        return None
    classes = sorted({_name(item, file) for file, tree in trees.items() for item in tree.findall("object")})
    images: dict[str, list[Path]] = {}
    for image in files_in(root, IMAGE_SUFFIXES):
        if not image.parent.name.startswith("Segmentation"):  # masks, under their images' names
            images.setdefault(image.stem, []).append(image)
    listing = Listing(classes, {})
    for split, files in _splits(root, list(trees)).items():
        listing.splits[split] = [_entry(file, trees[file], images, classes) for file in files]
    return listing


def _root(path: Path) -> Path | None:
    """The dataset's folder, given that or something inside it."""
    if path.is_file() and path.suffix.lower() not in (".xml", ".txt"):
        return None
    folder = path if path.is_dir() else path.parent
    if folder.name == "Main":
        folder = folder.parent
    return folder.parent if folder.name.lower() in OWN_FOLDERS else folder


def _parse(file: Path) -> Element:
    try:
        return ElementTree.fromstring(read_text(file).lstrip())
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(f"{file}: this XML cannot be read ({error}).") from None


def _splits(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    lists = files_in(root, {".txt"}, ["**/ImageSets/Main/*", "**/ImageSets/*"])
    lists = [file for file in lists if any(file.stem in ("trainval", *names) for names in SPLIT_NAMES.values())]
    if len(folders := {file.parent for file in lists}) > 1:
        raise InputError(
            f"{root} holds several sets of splits: {', '.join(sorted(map(str, folders)))}. Give one dataset."
        )
    splits: dict[str, list[Path]] = {}
    if not lists:
        for file in files:
            split = next(filter(None, map(split_named, file.relative_to(root).parts[:-1])), "train")
            splits.setdefault(split, []).append(file)
        return splits
    by_stem = {file.stem: file for file in files}
    for list_file in lists:
        members = splits[split_named(list_file.stem) or "trainval"] = []
        for number, line in enumerate(read_text(list_file).splitlines(), 1):
            if name := line.strip():
                if (member := by_stem.get(name) or by_stem.get(Path(name).stem)) is None:
                    raise InputError(f"{list_file}, line {number}: there is no annotation file '{name}.xml'.")
                members.append(member)
    both, held_out = splits.pop("trainval", []), set(splits.get("val", []))
    splits.setdefault("train", [file for file in both if file not in held_out])
    return splits


def _entry(file: Path, tree: Element, images: dict[str, list[Path]], classes: list[str]) -> Entry:
    boxes = [_box(item, file, classes) for item in tree.findall("object")]
    size = tree.findtext("size/width"), tree.findtext("size/height")
    return Entry(_image(file, tree, images), file, boxes, stated_size=size)


def _image(file: Path, tree: Element, images: dict[str, list[Path]]) -> Path:
    """By the XML file's own name first: `<filename>` goes stale when files are renamed."""
    stated = Path((tree.findtext("filename") or "").strip().replace("\\", "/"))
    candidates = images.get(file.stem) or images.get(stated.stem)
    if not candidates:
        raise InputError(f"{file}: no image named '{file.stem}' was found for it.")

    def closeness(image: Path) -> tuple[int, bool]:
        return len(set(image.parts[:-1]) & set(file.parts[:-1])), image.parent.name.lower() in ("jpegimages", "images")

    nearest, *others = sorted(candidates, key=closeness, reverse=True)
    if others and closeness(others[0]) == closeness(nearest):
        raise InputError(f"{file} could describe {nearest} or {others[0]}. Move one away.")
    return nearest


def _name(item: Element, file: Path) -> str:
    if not (name := (item.findtext("name") or "").strip()):
        raise InputError(f"{file}: an <object> has no <name>.")
    return name


def _box(item: Element, file: Path, classes: list[str]) -> Box:
    name = _name(item, file)
    corners = numbers((item.findtext(f"bndbox/{key}", "") for key in CORNERS), f"{file}, <bndbox> of a {name}")
    return Box(classes.index(name), corners, (item.findtext("difficult") or "").strip().lower() in ("1", "true"))
