"""What a deployment spends on the CPU around the network: fitting an image to its input, and NMS."""

import timeit

import numpy as np

from nasyolo.data.letterbox import Letterbox
from nasyolo.inference import CONFIDENCE
from nasyolo.inference.suppress import suppress
from nasyolo.latency import TypicalImage
from nasyolo.latency.timing import cpu_clock
from nasyolo.space import Architecture

# About as many cells as both families train to answer for one object.
CELLS_AN_OBJECT = 10
REPEATS = 9


def around_ms(architecture: Architecture, classes: int, images: TypicalImage) -> float:
    """For an image of the data's usual size, and a made-up output with its usual number of objects."""
    size, random = architecture.imgsz, np.random.default_rng(0)
    sides = images.long_side / max(1, images.aspect), images.long_side * min(1, images.aspect)
    pixels = np.ones((*(max(1, round(side)) for side in sides), 3), np.uint8)
    cells = sum(size.pixels // 4**level for level in architecture.shape.levels.detecting)
    output, objects = np.zeros((4 + classes, cells), np.float32), max(1, round(images.objects_per_image))
    owners = np.arange(min(cells, CELLS_AN_OBJECT * objects)) % objects
    output[:4, : len(owners)] = random.uniform(1, min(size), (4, objects))[:, owners]
    output[4 + owners % classes, np.arange(len(owners))] = random.uniform(CONFIDENCE, 1, len(owners))

    def work() -> object:
        return Letterbox(pixels, size), suppress(output, CONFIDENCE, None)

    return 1000 * float(np.median(timeit.repeat(work, timer=cpu_clock(1), number=1, repeat=REPEATS)))
