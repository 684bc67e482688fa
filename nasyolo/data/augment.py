"""Builds augmented training batches. The CPU moves the boxes, and the training device changes the pixels."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nasyolo.data import warp
from nasyolo.data.cache import CachedImages, Pixels
from nasyolo.data.mirroring import OPPOSITES, mirrored_labels
from nasyolo.families.detector import Targets
from nasyolo.space import Recipe
from nasyolo.utils.hardware import to_device

MIN_VISIBLE = 0.2
UNAUGMENTED = Recipe(mosaic=0, fliplr=0, scale=0, translate=0, hue=0, saturation=0, brightness=0)
LUMA = np.array([0.299, 0.587, 0.114])

# An image's objects, one in each row: left, top, right, bottom, label, ignored.
Rows = np.ndarray


class Batches:
    """An endless stream of full batches. Each image is the first source of one sample in every epoch.

    With `part`, it builds only that slice of each batch, from the same random numbers as the whole batch.
    Several processes together then see what one process would.
    """

    def __init__(
        self,
        images: CachedImages,
        recipe: Recipe,
        batch: int,
        seed: int | Sequence[int],
        device: torch.device,
        part: slice = slice(None),
        classes: Sequence[str] = (),
    ) -> None:
        self._mirrors = [mirrored_labels(classes, flip) for flip in OPPOSITES]
        unflipped: dict[str, Any] = {flip: 0 for flip, to in zip(OPPOSITES, self._mirrors, strict=True) if to is None}
        recipe = replace(recipe, **unflipped)
        self.images, self.recipe, self.batch, self.device, self.part = images, recipe, batch, device, part
        self.random = np.random.default_rng(seed)
        self.extent = np.array(images.size[::-1], np.float64)  # width, height
        self._waiting: list[int] = []  # the rest of this epoch, in reverse order

    def state(self) -> dict[str, Any]:
        return {"random": self.random.bit_generator.state, "waiting": self._waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self.random.bit_generator.state, self._waiting = state["random"], state["waiting"]

    def draw(self, *, mixing: bool) -> tuple[Tensor, Targets]:
        """Return the next batch. `mixing` allows mosaic and mixup."""
        is_mosaic = self.random.random(self.batch) < self.recipe.mosaic * mixing
        canvases, objects = self._paste([self._sources(flag) for flag in is_mosaic][self.part])
        flips, linear, centres = self._views(is_mosaic[self.part], np.array(canvases.shape[2:0:-1]))
        images = self._warp(canvases, linear, centres)
        objects = [self._move_boxes(*view) for view in zip(objects, flips, linear, centres, strict=True)]
        if (in_batch := self.random.random(self.batch) < self.recipe.mixup * mixing).any():
            is_mixed = in_batch[self.part]
            share = to_device(self.random.beta(32, 32, self.batch)[self.part] * is_mixed, self.device).view(-1, 1, 1, 1)
            images = images.lerp(images.roll(1, 0), share)
            objects = [np.vstack((rows, objects[i - 1])) if is_mixed[i] else rows for i, rows in enumerate(objects)]
        return images, self._targets(objects)

    def _uniform(self, limit: float, *shape: int) -> np.ndarray:
        return self.random.uniform(-limit, limit, (self.batch, *shape))[self.part]

    def _rows(self, index: int, shift: np.ndarray) -> Rows:
        # The losses index by label even for an ignored region, so ANY_CLASS is clipped to 0.
        sample = self.images.samples[index]
        return np.column_stack((self.images.boxes(index) + shift, sample.labels.clip(0), sample.ignored))

    def _sources(self, is_mosaic: bool) -> list[int]:
        self._waiting = self._waiting or self.random.permutation(len(self.images))[::-1].tolist()
        lead = self._waiting.pop()
        if not is_mosaic:
            return [lead]
        return list(self.random.permutation([lead, *self.random.integers(len(self.images), size=3)]))

    def _paste(self, sources: list[list[int]]) -> tuple[Pixels, list[Rows]]:
        """Paste one image in the middle of each canvas, or four images that meet there."""
        height, width = self.images.size
        span = 2 if max(map(len, sources)) > 1 else 1
        canvases = self.images.canvases(len(sources), span * height, span * width)
        objects = []
        for canvas, indices in zip(canvases, sources, strict=True):
            if len(indices) == 1:
                objects.append(self._rows(indices[0], self.images.paste_centred(indices[0], canvas)))
                continue
            tiles = []
            for index, (above, before) in zip(indices, itertools.product((1, 0), repeat=2), strict=True):
                top, left = (height, width) - self.images.shapes[index] * (above, before)
                tiles.append(self._rows(index, self.images.paste(index, canvas, top, left)))
            objects.append(np.vstack(tiles))
        return canvases, objects

    def _views(self, is_mosaic: np.ndarray, canvas_extent: np.ndarray) -> tuple[np.ndarray, ...]:
        """Draw each image's flips, matrix and centre. A point p lands at matrix @ (p - centre) from the middle."""
        recipe = self.recipe
        angle = np.radians(self._uniform(recipe.degrees))
        rotation = np.stack((np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)), 1).reshape(-1, 2, 2)
        flips = np.where(self.random.random((2, self.batch)).T[self.part] < (recipe.fliplr, recipe.flipud), -1, 1)
        linear = flips[:, :, None] * rotation * (1 + self._uniform(recipe.scale, 1, 1))
        offset = self._uniform(recipe.translate, 2) + self._uniform(0.4, 2) * is_mosaic[:, None]
        return flips < 0, linear, canvas_extent / 2 + offset * self.extent

    def _warp(self, canvases: Pixels, linear: np.ndarray, centres: np.ndarray) -> Tensor:
        back = np.linalg.inv(linear)
        views = np.concatenate((back, (centres - back @ self.extent / 2)[..., None]), 2)
        if isinstance(canvases, np.ndarray) and self.device.type == "cpu":
            return warp.on_host(canvases, views, self._colour_matrices(), self.images.size)
        canvases = to_device(canvases, self.device) if isinstance(canvases, np.ndarray) else canvases
        return warp.on_device(canvases, views, self._colour_matrices(), self.images.size)

    def _colour_matrices(self) -> np.ndarray:
        recipe, identity = self.recipe, np.eye(3)
        turn = 2 * np.pi * self._uniform(recipe.hue, 1, 1)
        about_grey = np.cross(identity, np.full(3, 3**-0.5))
        hue = np.cos(turn) * identity + np.sin(turn) * about_grey + (1 - np.cos(turn)) / 3
        saturation = 1 + self._uniform(recipe.saturation, 1, 1)
        return (saturation * identity + (1 - saturation) * LUMA) @ hue * (1 + self._uniform(recipe.brightness, 1, 1))

    def _move_boxes(self, rows: Rows, flips: np.ndarray, linear: np.ndarray, centre: np.ndarray) -> Rows:
        labels = rows[:, 4].astype(int)
        for is_flipped, mirror in zip(flips, self._mirrors, strict=True):
            labels = np.take(mirror, labels) if is_flipped and mirror else labels
        middles = ((rows[:, :2] + rows[:, 2:4]) / 2 - centre) @ linear.T + self.extent / 2
        sides = (rows[:, 2:4] - rows[:, :2]) @ np.abs(linear).T
        low, high = (middles - sides / 2).clip(0, self.extent), (middles + sides / 2).clip(0, self.extent)
        visible = (high - low).prod(1) / sides.prod(1)
        # A sliver of an object is ignored: it is neither a target nor background.
        ignored = (rows[:, 5] > 0) | (visible < MIN_VISIBLE)
        return np.column_stack((low, high, labels, ignored))[visible > 0]

    def _targets(self, objects: list[Rows]) -> Targets:
        padded = np.zeros((len(objects), max(1, *map(len, objects)), 7))
        for slots, rows in zip(padded, objects, strict=True):
            slots[: len(rows), :6] = rows
            slots[: len(rows), 6] = 1 - rows[:, 5]
        table = to_device(padded, self.device)
        return Targets(table[..., :4], table[..., 4].long(), counted=table[..., 6] > 0, ignored=table[..., 5] > 0)
