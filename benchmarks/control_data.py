"""Generated tasks on which attention must win, since an object's class is shown only far away from it.

Each has a twin with the same pictures and labels that ignore the cue. Nothing can win there. They are for YOLOX:
stock YOLO11 has self-attention over the whole image, and from COCO weights it solves `far` and `row` in 20 steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

HEIGHT, WIDTH = 64, 512
IMAGES = {"train": 240, "val": 120}
CLASSES = {"red": (50, 50, 230), "blue": (230, 110, 40)}
COLOURS, WHITE = list(CLASSES.values()), (240, 240, 240)
CORNERS = (0, 2), (28, 2), (0, 34), (28, 34)  # of the squares that hold the objects
# Mosaic, zoom and shifts would part an object from its cue.
RECIPE = "{batch: 8, mosaic: 0, scale: 0, translate: 0, fliplr: 0}"


class Scene:
    def __init__(self, random: np.random.Generator, width: int, *, twin: bool) -> None:
        self.random, self.width, self.twin, self.rows = random, width, twin, list[str]()
        self.pixels = random.normal(random.uniform(90, 130), 6, (HEIGHT, width, 3)).clip(0, 255).astype(np.uint8)

    def cue(self, left: int, top: int, width: int, height: int, label: int | None = None) -> int:
        """Paint a patch in a class's colour, and return the class of the objects that go with it."""
        shown, unrelated = self.random.integers(2, size=2).tolist()
        shown = shown if label is None else label
        self.pixels[top : top + height, left : left + width] = COLOURS[shown]
        return unrelated if self.twin else shown

    def disc(self, label: int, left: int, top: int, room: int, colour: tuple[int, int, int] = WHITE) -> None:
        """Draw an object somewhere in a square of this side."""
        radius = int(self.random.integers(room * 3 // 10, room * 9 // 20)) + 1
        x, y = (start + int(self.random.integers(radius, room - radius + 1)) for start in (left, top))
        cv2.circle(self.pixels, (x, y), radius, colour, cv2.FILLED)
        side = 2 * radius + 1
        self.rows.append(f"{label} {(x + 0.5) / self.width} {(y + 0.5) / HEIGHT} {side / self.width} {side / HEIGHT}\n")


def far(scene: Scene, white_share: float = 1.0) -> None:
    """The class is the colour of a patch at the other end. Discs that are not white show it themselves."""
    label = scene.cue(scene.width - 48, 0, 48, HEIGHT)
    for left, top in CORNERS:
        own, is_white = int(scene.random.integers(2)), scene.random.random() < white_share
        scene.disc(label if is_white else own, left, top, 28, WHITE if is_white else COLOURS[own])


def faint(scene: Scene) -> None:
    far(scene, white_share=0.25)


def row(scene: Scene) -> None:
    """Each row ends in a patch. Both colours are always there, so a mean over the image says nothing."""
    first = int(scene.random.integers(2))
    for top, shown in ((0, first), (32, 1 - first)):
        label = scene.cue(scene.width - 48, top + 6, 48, 20, shown)
        for left in (0, 28):
            scene.disc(label, left, top + 2, 28)


def wide(scene: Scene) -> None:
    """Two patches share the objects' row, and only the nearer one counts, so no pooling can tell the class."""
    shown, left = int(scene.random.integers(2)), scene.width - int(scene.random.integers(64, 97))
    label = scene.cue(left, 0, 32, HEIGHT, shown)
    scene.cue(left + 32, 0, 32, HEIGHT, 1 - shown)
    for corner in CORNERS:
        scene.disc(label, *corner, 28)


@dataclass(frozen=True)
class Control:
    draw: Callable[[Scene], None]
    winners: tuple[str, ...]  # the blocks that can see the cue


CONTROLS = {
    "far": Control(far, ("se", "triplet", "ca")),
    "faint": Control(faint, ("se", "triplet", "ca")),
    "row": Control(row, ("ca", "triplet")),
    "wide": Control(wide, ("lka",)),
}


def write_control(name: str, folder: Path, *, twin: bool = False, width: int = WIDTH) -> Path:
    random = np.random.default_rng(0)
    for split, count in IMAGES.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(count):
            CONTROLS[name].draw(scene := Scene(random, width, twin=twin))
            cv2.imwrite(folder / "images" / split / f"{index:04}.png", scene.pixels)
            (folder / "labels" / split / f"{index:04}.txt").write_text("".join(scene.rows))
    paths = "".join(f"{split}: images/{split}\n" for split in IMAGES)
    (folder / "data.yaml").write_text(f"{paths}names: [{', '.join(CLASSES)}]\n")
    return folder
