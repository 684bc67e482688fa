"""Feeds cached images to a model, to score it."""

from collections.abc import Callable, Sequence

import torch

from nasyolo.data.cache import CachedImages
from nasyolo.inference.evaluator import Evaluation, evaluate
from nasyolo.inference.model import Batch, Model
from nasyolo.space import Size


def letterboxed(images: CachedImages, indices: Sequence[int], size: Size | None = None) -> Batch:
    """Return those images as a batch, on the device that holds them."""
    canvases, placements = images.canvases(len(indices), *(size or images.size)), []
    for index, canvas in zip(indices, canvases, strict=True):
        sample = images.samples[index]
        placements.append((images.paste_centred(index, canvas), images.scales[index], (sample.width, sample.height)))
    return Batch(torch.as_tensor(canvases).permute(0, 3, 1, 2) / 255, placements)


def evaluate_cached(model: Model, images: CachedImages, on_batch: Callable[[], None] = lambda: None) -> Evaluation:
    def read_batch(indices: Sequence[int]) -> Batch:
        on_batch()
        first = images.samples[indices[0]]
        return letterboxed(images, indices, model.size_for(first.height, first.width))

    return evaluate(model, images.samples, read_batch)
