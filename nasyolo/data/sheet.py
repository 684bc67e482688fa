"""A picture of sample images with their boxes, to see at a glance that they fit."""

import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nasyolo.data.dataset import ANY_CLASS, Dataset, Sample
from nasyolo.data.images import read_rgb
from nasyolo.data.sampling import balanced
from nasyolo.errors import InputError
from nasyolo.files import staged

TILE, CAPTION, COLUMNS = 480, 20, 4
ROWS = {"train": 2, "val": 1, "test": 1}
GOLDEN_TURN = 0.618


def colour_of(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * GOLDEN_TURN % 1, 0.75, 1))


def draw_boxes(image: Image.Image, boxes: np.ndarray, labels: Sequence[int], captions: Sequence[str]) -> None:
    """ANY_CLASS is drawn in grey."""
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 640))
    font = ImageFont.load_default(11 * unit)
    for box, label, caption in zip(boxes.tolist(), labels, captions, strict=True):
        colour = (170, 170, 170) if label == ANY_CLASS else colour_of(label)
        pen.rectangle(box, outline=colour, width=2 * unit)
        if caption:
            corner = box[0], max(0, box[1] - 12 * unit)
            pen.rectangle(pen.textbbox(corner, caption, font), colour)
            pen.text(corner, caption, "black", font)


def caption_of(label: int, classes: Sequence[str]) -> str:
    """The font has Latin letters alone, so other names go by their number."""
    return classes[label] if classes[label].isascii() else f"class {label}"


def write_sheet(dataset: Dataset, file: Path) -> None:
    if file.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--sheet {file}: give a file that ends in .jpg or .png.")
    dataset.refuse_writing_in(file, "--sheet with another place")
    tiles = [
        labelled_tile(sample, dataset.classes, f"{split}: {sample.image.name}")
        for split, samples in dataset.splits.items()
        for sample in balanced(samples, min(len(samples), ROWS[split] * COLUMNS))
    ]
    save_tiles(tiles, file)


def save_tiles(tiles: Sequence[Image.Image], file: Path) -> None:
    height = max(tile.height for tile in tiles)
    sheet = Image.new("RGB", (min(COLUMNS, len(tiles)) * TILE, math.ceil(len(tiles) / COLUMNS) * height), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % COLUMNS * TILE, index // COLUMNS * height))
    with staged(file) as draft:
        sheet.save(draft, quality=90)


def labelled_tile(sample: Sample, classes: Sequence[str], title: str) -> Image.Image:
    scale = (TILE - 4) / max(sample.height, sample.width)
    size = max(1, round(sample.width * scale)), max(1, round(sample.height * scale))
    image = Image.fromarray(cv2.resize(read_rgb(sample.image), size, interpolation=cv2.INTER_AREA))
    labels = np.where(sample.ignored, ANY_CLASS, sample.labels).tolist()
    # In a crowd the names would hide the objects, so each class is named once.
    captions = [
        "" if labels.index(label) < index else "ignored" if label == ANY_CLASS else caption_of(label, classes)
        for index, label in enumerate(labels)
    ]
    draw_boxes(image, sample.boxes * scale, labels, captions)
    tile = Image.new("RGB", (TILE, image.height + CAPTION), "white")
    tile.paste(image, (0, CAPTION))
    ImageDraw.Draw(tile).text((2, 4), title.encode("ascii", "replace").decode(), "black", ImageFont.load_default(12))
    return tile
