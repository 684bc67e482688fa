"""A network's detections on cached images."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from nasyolo.blocks.layers import folded
from nasyolo.data.cache import CachedImages
from nasyolo.data.letterbox import to_original
from nasyolo.hardware import memory_format, placed
from nasyolo.inference.suppress import suppress
from nasyolo.models.detector import Detector


def letterboxed(images: CachedImages, indices: Sequence[int]) -> tuple[Tensor, list[np.ndarray]]:
    """A batch in 0-1 with each image in the middle, and the shift of each one's boxes."""
    canvases = images.canvases(len(indices), *images.size)
    shifts = [images.paste_centred(index, canvas) for index, canvas in zip(indices, canvases, strict=True)]
    return torch.as_tensor(canvases).permute(0, 3, 1, 2) / 255, shifts


@torch.no_grad()
def detect_all(
    network: Detector,
    images: CachedImages,
    batch: int,
    device: torch.device,
    on_batch: Callable[[], None] = lambda: None,
) -> list[np.ndarray]:
    """Detections of the folded network, as `suppress` gives them but in each original image's pixels."""
    deployed = placed(folded(network), device)
    images, detections = images.held_on(device), []
    for start in range(0, len(images), batch):
        indices = range(len(images))[start : start + batch]
        inputs, shifts = letterboxed(images, indices)
        outputs = deployed(inputs.to(device, memory_format=memory_format(device))).cpu().numpy()
        for index, shift, output in zip(indices, shifts, outputs, strict=True):
            sample = images.samples[index]
            detections.append(to_original(suppress(output), shift, images.scales[index], (sample.width, sample.height)))
        on_batch()
    return detections
