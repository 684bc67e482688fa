"""Feeds cached images to a model, to score it or to calibrate int8."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from nasyolo.data.cache import CachedImages
from nasyolo.data.sampling import calibration_sample
from nasyolo.inference.evaluator import Evaluation, evaluate
from nasyolo.inference.model import Batch, Model
from nasyolo.inference.ort import OnnxForward
from nasyolo.inference.precision import in_precision
from nasyolo.models.folder import TrainedModel


def letterboxed(images: CachedImages, indices: Sequence[int]) -> Batch:
    """Return those images as a batch, on the device that holds them."""
    canvases, placements = images.canvases(len(indices), *images.size), []
    for index, canvas in zip(indices, canvases, strict=True):
        sample = images.samples[index]
        placements.append((images.paste_centred(index, canvas), images.scales[index], (sample.width, sample.height)))
    return Batch(torch.as_tensor(canvases).permute(0, 3, 1, 2) / 255, placements)


def evaluate_cached(model: Model, images: CachedImages, on_batch: Callable[[], None] = lambda: None) -> Evaluation:
    def read_batch(indices: Sequence[int]) -> Batch:
        on_batch()
        return letterboxed(images, indices)

    return evaluate(model, images.samples, read_batch)


def convert_to_onnx(
    trained: TrainedModel, precision: str, images: CachedImages, on_image: Callable[[], None] = lambda: None
) -> tuple[bytes, Model]:
    """Return the ONNX graph in that precision, and a model that runs it on the CPU. `images` calibrate int8."""

    def examples() -> Iterator[np.ndarray]:
        for sample in calibration_sample(images.samples):
            yield letterboxed(images, [indices[sample]]).inputs.contiguous().numpy()
            on_image()

    indices = {sample: index for index, sample in enumerate(images.samples)}
    graph = in_precision(trained.graph(), precision, examples())
    forward = OnnxForward(graph, torch.get_num_threads())
    return graph, Model(forward, trained.architecture.model, trained.classes, images.size)
