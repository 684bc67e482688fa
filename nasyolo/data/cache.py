"""Images decoded once at the network's input size, in a file that all workers map into memory."""

import copy
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.images import read_rgb, room_for
from nasyolo.errors import RunError
from nasyolo.files import staged
from nasyolo.hardware import free_memory
from nasyolo.space import Size

PADDING = 114
# Of a GPU's free memory, the most that one worker gives to images.
HELD_SHARE = 0.15

Pixels = np.ndarray | torch.Tensor
# Gives the full-size RGB pixels of the sample with that index.
Reader = Callable[[int], np.ndarray]


class CachedImages:
    """The samples of a split, each scaled to fit the input and keeping its proportions."""

    def __init__(self, samples: Sequence[Sample], size: Size, file: Path, read: Reader | None = None) -> None:
        self.samples, self.size, self.file = samples, size, file
        original = np.array([(sample.height, sample.width) for sample in samples])
        fit = (np.array(size) / original).min(1, keepdims=True)
        self.shapes = np.maximum(1, (original * fit).round()).astype(np.int64)
        self.scales = np.tile((self.shapes / original)[:, ::-1], 2).astype(np.float32)
        self._starts = np.concatenate(([0], np.cumsum(self.shapes.prod(1) * 3)))
        self._pixels: Any = None
        if not file.exists():
            self._decode_all(read or (lambda index: read_rgb(samples[index].image)))

    def __len__(self) -> int:
        return len(self.samples)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_pixels": None}

    def held_on(self, device: torch.device) -> "CachedImages":
        """With the pixels in a CUDA GPU's own memory, where they fit."""
        if device.type != "cuda" or self._starts[-1] > HELD_SHARE * free_memory(device):
            return self
        held = copy.copy(self)
        held._pixels = torch.from_numpy(np.memmap(self.file, np.uint8, "c")).to(device)
        return held

    def canvases(self, count: int, height: int, width: int) -> Pixels:
        """Grey, and in the same memory as the pixels."""
        if isinstance(self._pixels, torch.Tensor):
            return self._pixels.new_full((count, height, width, 3), PADDING)
        return np.full((count, height, width, 3), PADDING, np.uint8)

    def pixels(self, index: int) -> Any:
        if self._pixels is None:
            self._pixels = np.asarray(np.memmap(self.file, np.uint8, "r"))
        return self._pixels[self._starts[index] : self._starts[index + 1]].reshape(*self.shapes[index], 3)

    def boxes(self, index: int) -> np.ndarray:
        return self.samples[index].boxes * self.scales[index]

    def close(self) -> None:
        """Unmap the file; Windows cannot delete it until then."""
        self._pixels = None

    def paste_centred(self, index: int, canvas: Pixels) -> np.ndarray:
        top, left = (np.array(canvas.shape[:2]) - self.shapes[index]) // 2
        return self.paste(index, canvas, top, left)

    def paste(self, index: int, canvas: Pixels, top: int, left: int) -> np.ndarray:
        """Returns what to add to the image's boxes to have them on the canvas."""
        height, width = self.shapes[index]
        canvas[top : top + height, left : left + width] = self.pixels(index)
        return np.array([left, top, left, top], np.float32)

    def _decode(self, read: Reader, index: int) -> np.ndarray:
        height, width = self.shapes[index]
        with room_for(self.samples[index].height, self.samples[index].width):
            # Bilinear, as the usual deployment code resizes, so that our scores hold there.
            return cv2.resize(read(index), (width, height), interpolation=cv2.INTER_LINEAR)

    def _decode_all(self, read: Reader) -> None:
        with staged(self.file) as draft:
            needed, free = self._starts[-1], shutil.disk_usage(draft.parent).free
            if needed > free:
                raise RunError(
                    f"The decoded images need {needed / 1e9:.1f} GB at {self.size} px, and {draft.parent} has "
                    f"{free / 1e9:.1f} GB free. Free some space, or write to another disk."
                )
            with draft.open("wb") as file, ThreadPoolExecutor() as threads:
                for start in range(0, len(self), 256):
                    for pixels in threads.map(partial(self._decode, read), range(len(self))[start : start + 256]):
                        file.write(pixels.data)


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    train: CachedImages
    val: CachedImages

    @classmethod
    def decoded(cls, dataset: Dataset, size: Size, folder: Path) -> "TrainingData":
        """`folder` must serve this dataset alone: files found there are used again."""
        train, val = (CachedImages(dataset.splits[s], size, folder / f"{s}-{size}.rgb") for s in ("train", "val"))
        return cls(dataset.classes, train, val)

    @classmethod
    def to_score(cls, dataset: Dataset, size: Size, folder: Path) -> "TrainingData":
        """For a job of no steps, which has no use for the training split."""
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
