"""A network's detections on cached images."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from nasyolo.blocks.layers import folded
from nasyolo.data.cache import CachedImages
from nasyolo.data.letterbox import to_original
from nasyolo.data.sampling import calibration_sample
from nasyolo.families.detector import Detector
from nasyolo.inference.evaluator import scored_detections
from nasyolo.inference.ort import open_session
from nasyolo.inference.precision import in_precision
from nasyolo.inference.suppress import MIN_SCORE, suppress
from nasyolo.inference.torch_forward import Forward
from nasyolo.models import INPUT
from nasyolo.models.onnx import to_onnx


def letterboxed(images: CachedImages, indices: Sequence[int]) -> tuple[Tensor, list[np.ndarray]]:
    """A batch in 0-1 with each image in the middle, and the shift of each one's boxes."""
    canvases = images.canvases(len(indices), *images.size)
    shifts = [images.paste_centred(index, canvas) for index, canvas in zip(indices, canvases, strict=True)]
    return torch.as_tensor(canvases).permute(0, 3, 1, 2) / 255, shifts


def onnx_graph(
    network: Detector, train: CachedImages, precision: str, on_image: Callable[[], None] = lambda: None
) -> bytes:
    """Folded, and for int8 calibrated on those training images."""

    def examples() -> Iterator[np.ndarray]:
        chosen = set(calibration_sample(train.samples))
        for index in (index for index, sample in enumerate(train.samples) if sample in chosen):
            yield letterboxed(train, [index])[0].contiguous().numpy()
            on_image()

    return in_precision(to_onnx(folded(network).cpu(), train.size), precision, examples())


def onnx_forward(graph: bytes) -> Forward:
    session = open_session(graph, torch.get_num_threads())

    def forward(images: Tensor) -> Tensor:
        outputs = [session.run(None, {INPUT: image[None]})[0] for image in images.cpu().contiguous().numpy()]
        return torch.from_numpy(np.concatenate(outputs))

    return forward


def detect_all(
    forward: Forward, images: CachedImages, batch: int, on_batch: Callable[[], None] = lambda: None
) -> list[np.ndarray]:
    """As `suppress` gives them, but in each original image's pixels."""
    detections, most = [], scored_detections(images.samples)
    for start in range(0, len(images), batch):
        indices = range(len(images))[start : start + batch]
        inputs, shifts = letterboxed(images, indices)
        for index, shift, output in zip(indices, shifts, forward(inputs).cpu().numpy(), strict=True):
            sample, rows = images.samples[index], suppress(output, MIN_SCORE, most)
            detections.append(to_original(rows, shift, images.scales[index], (sample.width, sample.height)))
        on_batch()
    return detections
