"""Makes harder copies of an image, at its full size. Each copy is the same on every run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nasyolo.data.dataset import Sample
from nasyolo.data.letterbox import PADDING

BLUR_SHARE, COVERED_SHARE, DARK_GAIN, DARK_NOISE, TILT_DEGREES = 0.01, 0.3, 0.25, 4.0, 15.0


@dataclass(frozen=True)
class Stress:
    description: str
    # Both functions take the image's sample and its index in the split.
    pixels: Callable[[np.ndarray, Sample, int], np.ndarray]
    labels: Callable[[Sample, int], Sample] = lambda sample, number: sample


def _blur(pixels: np.ndarray, sample: Sample, number: int) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), BLUR_SHARE * max(pixels.shape[:2]))


def _occlude(pixels: np.ndarray, sample: Sample, number: int) -> np.ndarray:
    random, pixels = np.random.default_rng(number), pixels.copy()
    for box in sample.boxes[~sample.ignored]:
        sides = box[2:] - box[:2]
        patch = sides * COVERED_SHARE**0.5
        corner = box[:2] + random.random(2) * (sides - patch)
        left, top, right, bottom = np.concatenate((corner, corner + patch)).round().astype(int)
        pixels[top:bottom, left:right] = random.integers(256, size=3)
    return pixels


def _darken(pixels: np.ndarray, sample: Sample, number: int) -> np.ndarray:
    noise = np.random.default_rng(number).standard_normal(pixels.shape, np.float32)
    return (DARK_GAIN * pixels + DARK_NOISE * noise).round().clip(0, 255).astype(np.uint8)


def _tilt(sample: Sample, number: int) -> np.ndarray:
    """Return a matrix that tilts left and right in turn, and shrinks just enough to keep all objects in view."""
    cos, sin = np.cos(np.radians(TILT_DEGREES)), np.sin(np.radians(TILT_DEGREES))
    shrink = 1 / (cos + sin * max(sample.width / sample.height, sample.height / sample.width))
    return cv2.getRotationMatrix2D((sample.width / 2, sample.height / 2), TILT_DEGREES * (-1) ** number, shrink)


def _rotate(pixels: np.ndarray, sample: Sample, number: int) -> np.ndarray:
    return cv2.warpAffine(pixels, _tilt(sample, number), (sample.width, sample.height), borderValue=(PADDING,) * 3)


def _rotate_labels(sample: Sample, number: int) -> Sample:
    """Fit each new box to the ellipse inside the old one. The old box's corners would make most boxes too big."""
    linear, shift = np.split(_tilt(sample, number), [2], axis=1)
    low, high = np.split(sample.boxes, 2, axis=1)
    centres = (low + high) / 2 @ linear.T + shift.T
    halves = np.sqrt(((high - low) / 2) ** 2 @ (linear**2).T)
    return replace(sample, boxes=np.hstack((centres - halves, centres + halves)).astype(np.float32))


STRESSES = {
    "blurred": Stress(f"Gaussian blur, σ = {BLUR_SHARE:.0%} of the longer side", _blur),
    "occluded": Stress(f"a patch of one colour over {COVERED_SHARE:.0%} of each object", _occlude),
    "dark": Stress(f"{DARK_GAIN:.0%} of the light, with sensor noise", _darken),
    "rotated": Stress(f"tilted by {TILT_DEGREES:g} degrees", _rotate, _rotate_labels),
}
