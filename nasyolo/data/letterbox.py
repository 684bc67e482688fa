"""Fits an image to a network's input: scales it with its proportions kept, and centres it on grey."""

from collections.abc import Iterable

import cv2
import numpy as np

from nasyolo.data.dataset import Sample
from nasyolo.space import Size

PADDING = 114


def fitted_shapes(originals: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled height and width of each image, and the factors for its boxes' four coordinates."""
    fit = (np.array(size) / originals).min(1, keepdims=True)
    shapes = np.maximum(1, (originals * fit).round()).astype(np.int64)
    return shapes, np.tile((shapes / originals)[:, ::-1], 2).astype(np.float32)


def typical_size(square: Size, samples: Iterable[Sample]) -> Size:
    """Return the median input of a model that pads each image as little as it can."""
    sizes = sorted((square.fitted(sample.width / sample.height) for sample in samples), key=lambda size: size.pixels)
    return sizes[(len(sizes) - 1) // 2]


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    # Deployment code usually resizes bilinearly, and the scores must hold there.
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


class Letterbox:
    def __init__(self, pixels: np.ndarray, size: Size) -> None:
        self.extent = pixels.shape[1::-1]
        [(height, width)], [self.scale] = fitted_shapes(np.array([pixels.shape[:2]]), size)
        top, left = (size.height - height) // 2, (size.width - width) // 2
        self.shift = np.array([left, top] * 2, np.float32)
        self.input = np.full((3, *size), PADDING / 255, np.float32)
        window = self.input[:, top : top + height, left : left + width]
        np.divide(resize(pixels, height, width).transpose(2, 0, 1), np.float32(255), window)


def to_original(rows: np.ndarray, shift: np.ndarray, scale: np.ndarray, extent: tuple[int, ...]) -> np.ndarray:
    """Move the boxes in the first four columns, in place, back to the original image of that width and height."""
    rows[:, :4] = ((rows[:, :4] - shift) / scale).clip(0, extent * 2)
    return rows
