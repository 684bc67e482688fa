"""Draws boxes on images, and arranges such images in sheets."""

import colorsys
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from nasyolo.data.dataset import ANY_CLASS, Dataset, Sample
from nasyolo.data.images import read_rgb
from nasyolo.data.sampling import balanced
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import atomic_write, require_new

TILE, CAPTION, COLUMNS = 480, 20, 4
SHEET_ROWS = {"train": 2, "val": 1, "test": 1}
HUE_STEP = 0.618  # the golden ratio keeps the hues far apart
SOFTWARE_TAG = "nasyolo"


def colour_of(label: int) -> tuple[int, ...]:
    if label == ANY_CLASS:
        return 170, 170, 170
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * HUE_STEP % 1, 0.75, 1))


def draw_detections(image: Image.Image, rows: np.ndarray, classes: Sequence[str]) -> Image.Image:
    rows = rows[::-1]  # so that the best is drawn last
    labels = rows[:, 5].astype(int).tolist()
    captions = [f"{_class_name(label, classes)} {score:.2f}" for label, score in zip(labels, rows[:, 4], strict=True)]
    return _draw_boxes(image, rows[:, :4], labels, captions)


def tile_of(sample: Sample, classes: Sequence[str], title: str, detections: np.ndarray | None = None) -> Image.Image:
    """Return a titled thumbnail with the detections or, if none are given, with the labels."""
    scale = (TILE - 4) / max(sample.height, sample.width)
    size = max(1, round(sample.width * scale)), max(1, round(sample.height * scale))
    image = Image.fromarray(cv2.resize(read_rgb(sample.image), size, interpolation=cv2.INTER_AREA))
    if detections is None:
        labels = np.where(sample.ignored, ANY_CLASS, sample.labels).tolist()
        # In a crowd the names would hide the objects, so each class is named once.
        captions = [_class_name(label, classes) * (labels.index(label) == index) for index, label in enumerate(labels)]
        _draw_boxes(image, sample.boxes * scale, labels, captions)
    else:
        draw_detections(image, detections * [*[scale] * 4, 1, 1], classes)
    tile = Image.new("RGB", (TILE, image.height + CAPTION), "white")
    tile.paste(image, (0, CAPTION))
    ImageDraw.Draw(tile).text((2, 4), title.encode("ascii", "replace").decode(), "black", ImageFont.load_default(12))
    return tile


def save_tiles(tiles: Sequence[Image.Image], file: Path) -> None:
    height = max(tile.height for tile in tiles)
    sheet = Image.new("RGB", (min(COLUMNS, len(tiles)) * TILE, math.ceil(len(tiles) / COLUMNS) * height), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % COLUMNS * TILE, index // COLUMNS * height))
    tags = Image.Exif()
    tags[ExifTags.Base.Software] = SOFTWARE_TAG
    with atomic_write(file) as temporary:
        sheet.save(temporary, quality=90, exif=tags)


def write_sheet(dataset: Dataset, file: Path) -> None:
    """Draw sample images of each split with their boxes. Only an earlier sheet is ever overwritten."""
    if file.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--sheet {file}: give a file that ends in .jpg or .png.")
    dataset.refuse_writing_in(file, "--sheet with another place")
    if not _is_sheet(file):
        require_new(file, option="--sheet")
    tiles = [
        tile_of(sample, dataset.classes, f"{split}: {sample.image.name}")
        for split, samples in dataset.splits.items()
        for sample in balanced(samples, SHEET_ROWS[split] * COLUMNS)
    ]
    save_tiles(tiles, file)


def _is_sheet(file: Path) -> bool:
    with suppress(OSError), Image.open(file) as image:
        return image.getexif().get(ExifTags.Base.Software) == SOFTWARE_TAG
    return False


def _draw_boxes(image: Image.Image, boxes: np.ndarray, labels: Sequence[int], captions: Sequence[str]) -> Image.Image:
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 640))
    for box, label, caption in zip(boxes.tolist(), labels, captions, strict=True):
        pen.rectangle(box, outline=colour_of(label), width=2 * unit)
        if caption:
            tag = _tag(caption, label, unit)
            image.paste(tag, (min(round(box[0]), image.width - tag.width), max(0, round(box[1]) - tag.height)))
    return image


@lru_cache(4096)  # text is slower to draw than all the rest
def _tag(caption: str, label: int, unit: int) -> Image.Image:
    font = ImageFont.load_default(11 * unit)
    tag = Image.new("RGB", (math.ceil(font.getlength(caption)) + 2 * unit, 13 * unit), colour_of(label))
    ImageDraw.Draw(tag).text((unit, 0), caption, "black", font)
    return tag


def _class_name(label: int, classes: Sequence[str]) -> str:
    """Return the class's name, or its number if the font lacks its letters."""
    if label == ANY_CLASS:
        return "ignored"
    return classes[label][:40] if classes[label].isascii() and classes[label].isprintable() else f"class {label}"
