from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nasyolo.data import Sample
from nasyolo.data.augment import Batches
from nasyolo.data.cache import CachedImages
from nasyolo.space import Recipe, Size
from nasyolo.training.validation import letterboxed

CPU = torch.device("cpu")
STILL = Recipe(mosaic=0, fliplr=0, scale=0, translate=0, hue=0, saturation=0, brightness=0)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Make black images of mixed shapes, each with one rectangle that is bright only in its label's channel."""
    folder, random, samples = tmp_path_factory.mktemp("rectangles"), np.random.default_rng(0), []
    for index in range(6):
        height, width = random.integers(100, 200, 2).tolist()
        left, top, right, bottom = *random.integers(5, 40, 2), *random.integers(65, 95, 2)
        pixels = np.zeros((height, width, 3), np.uint8)
        pixels[top:bottom, left:right, index % 3] = 255
        Image.fromarray(pixels).save(file := folder / f"{index}.png")
        box = np.array([[left, top, right, bottom]], np.float32)
        samples.append(Sample(file, height, width, box, np.array([index % 3]), np.array([False])))
    return CachedImages(samples, Size(96, 128), Path(folder / "cache.rgb"))


def boxed(targets, image, label, margin):
    mask = torch.zeros(96, 128, dtype=torch.bool)
    present = (targets.counted | targets.ignored)[image] & (targets.labels[image] == label)
    for left, top, right, bottom in targets.boxes[image][present].round().int().tolist():
        mask[max(0, top - margin) : max(0, bottom + margin), max(0, left - margin) : max(0, right + margin)] = True
    return mask


@given(seed=st.integers(0, 1000), mosaic=st.sampled_from([0, 0.5, 1]), degrees=st.sampled_from([0, 0, 30]))
def test_boxes_follow_the_pixels(images, seed, mosaic, degrees):
    recipe = replace(STILL, mosaic=mosaic, degrees=degrees, fliplr=0.5, flipud=0.5, scale=0.5, translate=0.2)
    batch, targets = Batches(images, recipe, 4, seed, CPU).draw(mixing=True)
    for image, label in np.ndindex(4, 3):
        bright = batch[image, label] > 0.75
        assert not (bright & ~boxed(targets, image, label, 1)).any()
        assert degrees or bright[boxed(targets, image, label, -2)].all()


def test_without_augmentation_a_pass_shows_each_image_once_as_validation_does(images):
    batch, _ = Batches(images, STILL, 6, 0, CPU).draw(mixing=True)
    expected, _ = letterboxed(images, range(6))
    gaps = (batch[:, None] - expected[None]).abs().amax((2, 3, 4))
    assert sorted((gaps < 1e-3).nonzero()[:, 1].tolist()) == list(range(6))


def test_mixup_keeps_both_images_boxes_and_stops_with_mosaic(images):
    batches = Batches(images, replace(STILL, mixup=1), 4, 0, CPU)
    assert batches.draw(mixing=True)[1].counted.sum(1).tolist() == [2] * 4
    assert batches.draw(mixing=False)[1].counted.sum(1).tolist() == [1] * 4


def test_hue_and_saturation_change_colours_and_leave_grey_alone(images):
    plain, _ = Batches(images, STILL, 6, 0, CPU).draw(mixing=True)
    tinted, _ = Batches(images, replace(STILL, hue=0.3, saturation=0.9), 6, 0, CPU).draw(mixing=True)
    change, is_grey = (tinted - plain).abs().amax(1), plain.std(1) < 1e-5
    assert change[is_grey].max() < 1e-3 < 0.1 < change[~is_grey].mean()
