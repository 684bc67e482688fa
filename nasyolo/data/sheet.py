"""A picture of sample images with their boxes, to see at a glance that they fit."""

from pathlib import Path

from nasyolo.data.dataset import Dataset
from nasyolo.data.draw import COLUMNS, is_our_sheet, save_tiles, tile_of
from nasyolo.data.sampling import balanced
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_new

ROWS = {"train": 2, "val": 1, "test": 1}


def write_sheet(dataset: Dataset, file: Path) -> None:
    if file.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise InputError(f"--sheet {file}: give a file that ends in .jpg or .png.")
    dataset.refuse_writing_in(file, "--sheet with another place")
    if not is_our_sheet(file):
        require_new(file, option="--sheet")
    tiles = [
        tile_of(sample, dataset.classes, f"{split}: {sample.image.name}")
        for split, samples in dataset.splits.items()
        for sample in balanced(samples, min(len(samples), ROWS[split] * COLUMNS))
    ]
    save_tiles(tiles, file)
