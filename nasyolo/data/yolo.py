"""YOLO datasets: a `data.yaml` or a `classes.txt`, and a text file of boxes for each image."""

import re
from pathlib import Path, PurePosixPath

from nasyolo.data.listing import IMAGE_SUFFIXES, SPLIT_NAMES, Box, Entry, Listing, files_in, numbers, split_named
from nasyolo.document import Place, read_document
from nasyolo.errors import InputError
from nasyolo.files import read_text
from nasyolo.options import Whole

YAML_SUFFIXES = {".yaml", ".yml"}
# Exporters let boxes overhang a little. Anything beyond this is in pixels.
LARGEST_COORDINATE = 1.5


def read(path: Path) -> Listing | None:
    if path.is_file():
        return _read_yaml(path) if path.suffix.lower() in YAML_SUFFIXES else None
    files = [file for file in files_in(path, YAML_SUFFIXES, ["*"]) if _describes_data(file)]
    if len(files) > 1:
        raise InputError(f"{path} holds {' and '.join(file.name for file in files)}. Give the one to use.")
    return _read_yaml(files[0]) if files else _read_folders(path)


def _describes_data(file: Path) -> bool:
    return bool(re.search(r"""^\s*["']?(names|nc)["']?\s*:""", read_text(file), re.MULTILINE))


def _read_yaml(file: Path) -> Listing:
    document = read_document(file)
    keys = {key.lower(): value for key, value in document.entries().items() if not value.is_empty}
    classes = _classes(file, document, keys)
    root = _portable(keys["path"].text) if "path" in keys else PurePosixPath()
    images = {
        split: [image for item in keys[key].items() for image in _images(_locate(file.parent, root, item))]
        for split, names in SPLIT_NAMES.items()
        for key in names
        # Exporters name a test folder whether or not they wrote one.
        if key in keys and (split != "test" or all(_readings(file.parent, root, i) for i in keys[key].items()))
    }
    return _listing(classes, images)


def _read_folders(folder: Path) -> Listing | None:
    names = files_in(folder, {".txt"}, ["classes.txt", "*/classes.txt", "*/*/classes.txt"])
    if not names:
        return None
    images: dict[str, list[Path]] = {}
    for image in files_in(folder, IMAGE_SUFFIXES):
        split = next(filter(None, map(split_named, image.relative_to(folder).parts[:-1])), "train")
        images.setdefault(split, []).append(image)
    # Labelling tools leave a classes.txt in datasets of other formats too.
    labelled = any(_labels_file(image).is_file() for own in images.values() for image in own)
    return _listing(_lines(names[0]), images) if labelled else None


def _classes(file: Path, document: Place, keys: dict[str, Place]) -> list[str]:
    count = Whole(1, high=100_000).parse(keys["nc"]) if "nc" in keys else None
    if "names" not in keys:
        if (beside := file.with_name("classes.txt")).is_file():
            return _lines(beside)
        if count is None:
            document.fail("`names` is missing. List the classes, as in `names: [cat, dog]`.")
        return [str(index) for index in range(count)]
    names = keys["names"]
    if names.is_mapping:
        by_index = names.entries()
        if by_index.keys() != {str(index) for index in range(len(by_index))}:
            names.fail(f"class ids must run from 0 to {len(by_index) - 1} without gaps.")
        classes = [by_index[str(index)].text for index in range(len(by_index))]
    else:
        classes = [item.text for item in names.items()]
    if count not in (None, len(classes)):
        keys["nc"].fail(f"it says {count} classes, but `names` has {len(classes)}.")
    return classes


def _portable(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


def _readings(base: Path, root: PurePosixPath, item: Place) -> list[Path]:
    """What a path may mean. Datasets get moved and renamed, so its leading parts may no longer hold."""
    written = root / _portable(item.text)
    tails = (base.joinpath(*written.parts[start:]) for start in range(1, len(written.parts)))
    literal = base / Path(written).expanduser()
    # The last part alone, such as `images`, could be any split's.
    moved = next((path for path in tails if path.exists() and _keeps_split(path.relative_to(base), written)), None)
    if literal.exists() and ".." not in written.parts:
        return [literal]
    return list({path.resolve(): path for path in (literal, moved) if path and path.exists()}.values())


def _keeps_split(tail: Path, written: PurePosixPath) -> bool:
    def last_split(parts: tuple[str, ...]) -> str | None:
        return next(filter(None, map(split_named, reversed(parts))), None)

    return last_split(tail.parts) == last_split(written.parts)


def _locate(base: Path, root: PurePosixPath, item: Place) -> Path:
    readings = _readings(base, root, item)
    if not readings:
        item.fail(f"'{root / item.text}' was not found. Give it relative to {base}.")
    if len(readings) > 1:
        item.fail(f"'{item.text}' could be {' or '.join(str(p.resolve()) for p in readings)}. Give the full path.")
    return readings[0]


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def _images(path: Path) -> list[Path]:
    if path.is_dir():
        return files_in(path, IMAGE_SUFFIXES)
    images = []
    for line in _lines(path):
        parts = _portable(line).parts
        tails = (path.parent / str(PurePosixPath(*parts[start:])) for start in range(len(parts)))
        if (image := next(filter(Path.is_file, tails), None)) is None:
            raise InputError(f"{path}: the image '{line}' was not found. Give it relative to {path.parent}.")
        images.append(image)
    return images


def _labels_file(image: Path) -> Path:
    """Under the `labels` folder that mirrors `images`, or else beside the image."""
    beside = image.with_suffix(".txt")
    for folder in image.parents:
        if folder.name.lower() in ("images", "jpegimages"):
            mirrors = (folder.with_name(name) / beside.relative_to(folder) for name in ("labels", "Labels"))
            return next(filter(Path.is_file, mirrors), beside)
    return beside


def _listing(classes: list[str], images: dict[str, list[Path]]) -> Listing:
    listing, unlabelled = Listing(classes, {}), []
    for split, paths in images.items():
        entries = listing.splits[split] = [Entry(image, _labels_file(image), normalised=True) for image in paths]
        for entry in entries:
            if not entry.labels_file.is_file():
                unlabelled.append(entry.image)
                continue
            for number, line in enumerate(read_text(entry.labels_file).splitlines(), 1):
                if line.strip():
                    entry.boxes.append(_box(line, f"{entry.labels_file}, line {number}", len(classes)))
    if unlabelled:
        listing.problems.append(
            f"Images with no label file count as background: {len(unlabelled)}, such as {unlabelled[0].name}."
        )
    return listing


def _box(line: str, place: str, classes: int) -> Box:
    label, *values = numbers(line.split(), place)
    if not label.is_integer() or not 0 <= label < classes:
        raise InputError(f"{place}: class {label:g} is not among the {classes} names, which count from 0.")
    if len(values) < 4:
        raise InputError(f"{place}: expected `class x y width height`, found {len(values) + 1} columns.")
    values = values[: len(values) // 2 * 2]  # an odd last column is a confidence
    if max(map(abs, values)) > LARGEST_COORDINATE:
        raise InputError(f"{place}: {max(values):g} looks like pixels. Divide by the image's width and height.")
    if len(values) > 4:  # a polygon
        xs, ys = values[::2], values[1::2]
        return Box(int(label), (min(xs), min(ys), max(xs), max(ys)))
    x, y, width, height = values
    return Box(int(label), (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
