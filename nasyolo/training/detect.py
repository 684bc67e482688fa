"""From a network's output to detections in the original images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from nasyolo.blocks.layers import folded
from nasyolo.data.cache import CachedImages
from nasyolo.hardware import memory_format
from nasyolo.models.detector import Detector

MIN_SCORE, NMS_IOU, MAX_DETECTIONS = 0.001, 0.7, 100
FEW_CANDIDATES, MAX_CANDIDATES = 500, 3000


def letterboxed(images: CachedImages, indices: Sequence[int]) -> tuple[Tensor, list[np.ndarray]]:
    """A batch in 0-1 with each image in the middle, and the shift of each one's boxes."""
    canvases = images.canvases(len(indices), *images.size)
    shifts = [images.paste_centred(index, canvas) for index, canvas in zip(indices, canvases, strict=True)]
    return torch.as_tensor(canvases).permute(0, 3, 1, 2) / 255, shifts


def suppress(output: Tensor) -> Tensor:
    """One image's [4 + classes, N] as rows of left, top, right, bottom, score and label, best first."""
    cells = output.shape[1]
    scores, flat = output[4:].flatten().topk(min(MAX_CANDIDATES, output[4:].numel()))
    scores, flat = scores[scores > MIN_SCORE], flat[scores > MIN_SCORE]
    labels, (centres, sides) = flat // cells, output[:4, flat % cells].T.chunk(2, 1)
    boxes = torch.cat((centres - sides / 2, centres + sides / 2), 1)
    # No box is suppressed by a worse one, so if the best few leave enough, the others cannot matter.
    for count in (FEW_CANDIDATES, MAX_CANDIDATES):
        kept = batched_nms(boxes[:count], scores[:count], labels[:count], NMS_IOU)[:MAX_DETECTIONS]
        if len(kept) == MAX_DETECTIONS or count >= len(boxes):
            break
    return torch.column_stack((boxes, scores, labels.to(scores)))[kept]


@torch.no_grad()
def detect_all(network: Detector, images: CachedImages, batch: int, device: torch.device) -> list[np.ndarray]:
    """Detections of the folded network, as `suppress` gives them but in each original image's pixels."""
    deployed = folded(network).to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
    images, detections = images.held_on(device), []
    for start in range(0, len(images), batch):
        indices = range(len(images))[start : start + batch]
        inputs, shifts = letterboxed(images, indices)
        outputs = deployed(inputs.to(device, memory_format=memory_format(device)))
        for index, shift, output in zip(
            indices, shifts, outputs if device.type == "cuda" else outputs.cpu(), strict=True
        ):
            rows, sample = suppress(output).cpu().numpy(), images.samples[index]
            rows[:, :4] = ((rows[:, :4] - shift) / images.scales[index]).clip(0, [sample.width, sample.height] * 2)
            detections.append(rows)
    return detections
