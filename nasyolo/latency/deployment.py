"""Times the two parts of `Model.detect`: the network, and the work around it. An exported model needs no torch."""

import timeit
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nasyolo.inference import CONFIDENCE
from nasyolo.inference.model import ExportedModel, Model
from nasyolo.latency import TypicalImage
from nasyolo.latency.timing import ROUNDS, cpu_clock, median_ms
from nasyolo.space import Architecture, Size

if TYPE_CHECKING:
    from nasyolo.inference.torch_model import TorchModel

# Training assigns about this many cells to each object.
CELLS_PER_OBJECT = 10
REPEATS = 9


def around_ms(architecture: Architecture, classes: int, images: TypicalImage) -> float:
    """Time preprocessing and postprocessing on a typical image, with a made-up output in place of the network."""
    size, random = architecture.imgsz, np.random.default_rng(0)
    sides = images.long_side / max(1, images.aspect), images.long_side * min(1, images.aspect)
    pixels = np.ones((*(max(1, round(side)) for side in sides), 3), np.uint8)
    cells = sum(size.pixels // 4**level for level in architecture.shape.levels.detecting)
    output, objects = np.zeros((4 + classes, cells), np.float32), max(1, round(images.objects_per_image))
    owners = np.arange(min(cells, CELLS_PER_OBJECT * objects)) % objects
    output[:4, : len(owners)] = random.uniform(1, min(size), (4, objects))[:, owners]
    output[4 + owners % classes, np.arange(len(owners))] = random.uniform(CONFIDENCE, 1, len(owners))
    model = Model(lambda inputs: output[None], architecture.model, (), size)
    seconds = timeit.repeat(lambda: model.detect([pixels]), timer=cpu_clock(1), number=1, repeat=REPEATS)
    return 1000 * float(np.median(seconds))


def time_model(model: ExportedModel | TorchModel, size: Size | None = None) -> tuple[float, str]:
    """Return the milliseconds of the network alone at batch 1, and what it was timed on."""
    image = np.random.default_rng(0).random((1, 3, *(size or model.size)), np.float32)
    if isinstance(model, ExportedModel):
        clock = cpu_clock(model.threads, in_caller=model.runtime != "openvino")
        timed_on = f"the CPU, {model.runtime}, {model.threads} thread{'s' * (model.threads > 1)}"
        return median_ms(partial(model.run, image), 2 * ROUNDS, clock), timed_on
    from nasyolo.latency.runtimes.eager import prepare_timing  # imports torch

    runtime, call = prepare_timing(model, image)
    return median_ms(call, 2 * ROUNDS, runtime.clock), str(runtime.target)
