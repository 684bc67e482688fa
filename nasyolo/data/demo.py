"""A small generated dataset, easy enough to learn from scratch in under a minute."""

from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from nasyolo.utils.files import atomic_write, cache_folder

CLASSES = ("disc", "square", "triangle")
COLOURS = ((60, 60, 220), (70, 200, 70), (230, 130, 50))
SIDE = 160
IMAGES = {"train": 256, "val": 64}


def demo_dataset() -> Path:
    folder = cache_folder("demo") / "shapes"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic_write(folder) as temporary:
                write_shapes(temporary, IMAGES)
    return folder


def write_shapes(folder: Path, images: dict[str, int]) -> None:
    random = np.random.default_rng(0)
    for split, count in images.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(count):
            pixels, rows = _draw_scene(random)
            cv2.imencode(".png", pixels)[1].tofile(folder / "images" / split / f"{index:04}.png")
            (folder / "labels" / split / f"{index:04}.txt").write_text("".join(rows))
    paths = "".join(f"{split}: images/{split}\n" for split in images)
    (folder / "data.yaml").write_text(f"{paths}names: [{', '.join(CLASSES)}]\n")


def _draw_scene(random: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    clouds = cv2.resize(random.uniform(70, 150, (5, 5, 3)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    pixels = (clouds + random.normal(0, 6, clouds.shape)).clip(0, 255).astype(np.uint8)
    rows, half = [], SIDE // 2
    # At most one shape in each quarter, so that none hides another.
    for quarter in random.permutation(4)[: random.integers(2, 5)]:
        label, size = int(random.integers(len(CLASSES))), 2 * int(random.integers(14, 33))
        left, top = (int(half * at + random.integers(half - size)) for at in divmod(quarter, 2))
        right, bottom = left + size, top + size
        colour = (COLOURS[label] + random.normal(0, 20, 3)).clip(0, 255).tolist()
        if CLASSES[label] == "disc":
            cv2.circle(pixels, (left + size // 2, top + size // 2), size // 2, colour, cv2.FILLED)
        else:
            upper = [(left, top), (right, top)] if CLASSES[label] == "square" else [(left + size // 2, top)]
            cv2.fillPoly(pixels, [np.array([*upper, (right, bottom), (left, bottom)], np.int32)], colour)
        box = np.array([left + (size + 1) / 2, top + (size + 1) / 2, size + 1, size + 1]) / SIDE
        rows.append(f"{label} {' '.join(f'{value:.5f}' for value in box)}\n")
    return pixels, rows
