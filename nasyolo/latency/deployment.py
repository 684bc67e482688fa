"""Times the two parts of `Model.detect`: the network, and the work around it. An exported model needs no torch."""

import timeit
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from nasyolo.families import MODELS
from nasyolo.inference import CONFIDENCE
from nasyolo.inference.model import ExportedModel, Model
from nasyolo.latency import TypicalImage
from nasyolo.latency.timing import ROUNDS, Call, cpu_clock, median_ms
from nasyolo.space import Architecture, Size

if TYPE_CHECKING:
    from nasyolo.inference.torch_model import TorchModel

# Training assigns about this many cells to each object.
CELLS_PER_OBJECT = 10
REPEATS = 9


def around_ms(architecture: Architecture, classes: int, images: TypicalImage, *, finds_objects: bool = True) -> float:
    """Time preprocessing and postprocessing on a typical image, with a made-up output in place of the network."""
    sides = images.long_side / max(1, images.aspect), images.long_side * min(1, images.aspect)
    pixels = np.ones((*(max(1, round(side)) for side in sides), 3), np.uint8)
    output = _typical_output(architecture, classes, images)[None, :, : None if finds_objects else 0]
    model = Model(lambda inputs: output, architecture.model, (), architecture.imgsz)
    seconds = timeit.repeat(lambda: model.detect([pixels]), timer=cpu_clock(1), number=1, repeat=REPEATS)
    return 1000 * float(np.median(seconds))


def with_postprocess(network: Call, architecture: Architecture, classes: int, images: TypicalImage) -> Call:
    """Return a call that also postprocesses a made-up output. An untrained network's own would hold no objects."""
    postprocess = resolve_name(MODELS[architecture.model].postprocess)
    output = _typical_output(architecture, classes, images)
    return lambda: (network(), postprocess(output, CONFIDENCE, None))[0]


def _typical_output(architecture: Architecture, classes: int, images: TypicalImage) -> np.ndarray:
    size, random = architecture.imgsz, np.random.default_rng(0)
    cells = sum(size.pixels // 4**level for level in architecture.shape.levels.detecting)
    output, objects = np.zeros((4 + classes, cells), np.float32), max(1, round(images.objects_per_image))
    owners = np.arange(min(cells, objects * (CELLS_PER_OBJECT if MODELS[architecture.model].uses_nms else 1))) % objects
    output[:4, : len(owners)] = random.uniform(1, min(size), (4, objects))[:, owners]
    output[4 + owners % classes, np.arange(len(owners))] = random.uniform(CONFIDENCE, 1, len(owners))
    return output


def per_image(batch: int) -> str:
    return f", for each image of a batch of {batch}" * (batch > 1)


def time_model(model: ExportedModel | TorchModel, size: Size | None = None) -> tuple[float, str]:
    """Return the milliseconds of the network alone at batch 1, and what it was timed on."""
    image = np.random.default_rng(0).random((1, 3, *(size or model.size)), np.float32)
    if isinstance(model, ExportedModel):
        clock = cpu_clock(model.threads, in_caller=model.runtime != "openvino")
        timed_on = f"the CPU, {model.runtime}, {model.threads} thread{'s' * (model.threads > 1)}"
        batch = image.repeat(model.batch_size, 0)
        return median_ms(partial(model.run, batch), 2 * ROUNDS, clock) / len(batch), timed_on + per_image(len(batch))
    from nasyolo.latency.runtimes.eager import prepare_timing  # imports torch

    runtime, call = prepare_timing(model, image)
    return median_ms(call, 2 * ROUNDS, runtime.clock), str(runtime.target)
