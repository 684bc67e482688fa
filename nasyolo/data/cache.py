"""Decodes images once at the network's input size, into a file that all workers map into memory."""

import copy
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.images import large_image_lock, read_rgb
from nasyolo.data.letterbox import PADDING, fitted_shapes, resize
from nasyolo.space import Size
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import atomic_write
from nasyolo.utils.hardware import free_memory
from nasyolo.utils.parallel import in_threads

# One worker uses at most this share of a GPU's free memory for images.
MAX_GPU_SHARE = 0.15

Pixels = np.ndarray | torch.Tensor


class CachedImages:
    """The images of one split, each scaled to fit the input with its proportions kept."""

    def __init__(self, samples: Sequence[Sample], size: Size, file: Path) -> None:
        self.samples, self.size, self.file = samples, size, file
        self.shapes, self.scales = fitted_shapes(np.array([(s.height, s.width) for s in samples]), size)
        self._starts = np.concatenate(([0], np.cumsum(self.shapes.prod(1) * 3)))
        self._pixels: Any = None
        if not file.exists():
            self._decode_all()

    def __len__(self) -> int:
        return len(self.samples)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_pixels": None}

    def held_on(self, device: torch.device) -> CachedImages:
        """Return a copy whose pixels are on the CUDA GPU if they fit there, or else this object."""
        if device.type != "cuda" or self._starts[-1] > MAX_GPU_SHARE * free_memory(device):
            return self
        return self.holding(torch.tensor(self.mapped(), device=device))

    def holding(self, pixels: Pixels) -> CachedImages:
        held = copy.copy(self)
        held._pixels = pixels
        return held

    def mapped(self) -> Any:
        if self._pixels is None:
            self._pixels = np.asarray(np.memmap(self.file, np.uint8, "r"))
        return self._pixels

    def canvases(self, count: int, height: int, width: int) -> Pixels:
        if isinstance(self._pixels, torch.Tensor):
            return self._pixels.new_full((count, height, width, 3), PADDING)
        return np.full((count, height, width, 3), PADDING, np.uint8)

    def pixels(self, index: int) -> Any:
        return self.mapped()[self._starts[index] : self._starts[index + 1]].reshape(*self.shapes[index], 3)

    def boxes(self, index: int) -> np.ndarray:
        return self.samples[index].boxes * self.scales[index]

    def close(self) -> None:
        """Unmap the file. Windows cannot delete it until then."""
        self._pixels = None

    def paste_centred(self, index: int, canvas: Pixels) -> np.ndarray:
        top, left = (np.array(canvas.shape[:2]) - self.shapes[index]) // 2
        return self.paste(index, canvas, top, left)

    def paste(self, index: int, canvas: Pixels, top: int, left: int) -> np.ndarray:
        """Copy an image onto the canvas, and return the offset to add to its boxes."""
        height, width = self.shapes[index]
        canvas[top : top + height, left : left + width] = self.pixels(index)
        return np.array([left, top, left, top], np.float32)

    def _decode(self, index: int) -> np.ndarray:
        sample = self.samples[index]
        with large_image_lock(sample.height, sample.width):
            return resize(read_rgb(sample.image), *self.shapes[index])

    def _decode_all(self) -> None:
        with atomic_write(self.file) as temporary:
            needed, free = self._starts[-1], shutil.disk_usage(temporary.parent).free
            if needed > free:
                raise RunError(
                    f"The decoded images need {needed / 1e9:.1f} GB at {self.size} px, and {temporary.parent} has "
                    f"{free / 1e9:.1f} GB free. Free some space, or write to another disk."
                )
            with temporary.open("wb") as file:
                for pixels in in_threads(self._decode, range(len(self))):
                    file.write(pixels.data)


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    train: CachedImages
    val: CachedImages

    @classmethod
    def decoded(cls, dataset: Dataset, size: Size, folder: Path) -> TrainingData:
        """Decode both splits into `folder`. Files found there are reused, so it must serve only this dataset."""
        train, val = (CachedImages(dataset.splits[s], size, folder / f"{s}-{size}.rgb") for s in ("train", "val"))
        return cls(dataset.classes, train, val)

    @classmethod
    def to_score(cls, dataset: Dataset, size: Size, folder: Path) -> TrainingData:
        val = CachedImages(dataset.splits["val"], size, folder / f"val-{size}.rgb")
        return cls(dataset.classes, val, val)

    def close(self) -> None:
        self.train.close()
        self.val.close()

    def delete(self) -> None:
        self.close()
        for images in (self.train, self.val):
            with suppress(PermissionError):  # on Windows, while a worker still maps it
                images.file.unlink()
