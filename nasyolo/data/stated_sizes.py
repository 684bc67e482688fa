"""Handles labels that state a different size than their image has. The boxes show which size they were drawn on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nasyolo.data.findings import Findings
from nasyolo.data.formats.listing import Entry
from nasyolo.data.images import QUARTER_TURNS, Header
from nasyolo.utils.errors import InputError

OVERHANG = 1.05
# This many boxes would not all lie in one corner of a larger image by chance.
ENOUGH_BOXES = 10
OTHER_SIZE = "Images whose labels state another size, with the boxes taken as they stand"
TURNED = "Images labelled before their EXIF rotation, whose boxes are turned with them"


class LabelledImage(NamedTuple):
    entry: Entry
    header: Header
    corners: np.ndarray  # in pixels, as they were written

    @property
    def extent(self) -> np.ndarray:
        return np.array([self.header.width, self.header.height])

    @property
    def stated(self) -> np.ndarray:
        """Return the width and height that the labels state, or the image's if they state none."""
        try:
            size = np.array([float(str(side)) for side in self.entry.stated_size])
        except ValueError:
            return self.extent
        return size if size.all() and np.isfinite(size).all() else self.extent

    @property
    def is_swapped(self) -> bool:
        return np.allclose(self.stated[::-1], self.extent, atol=1)

    def fits(self, extent: np.ndarray) -> bool:
        return bool((self.corners <= OVERHANG * np.tile(extent, 2)).all())


def reconcile_sizes(images: Sequence[LabelledImage], findings: Findings) -> None:
    """Rotate, in place, boxes drawn before the EXIF rotation. Assume that one tool labelled all the images."""
    differing = [image for image in images if np.abs(image.stated - image.extent).max() > 1]
    turned = [image for image in differing if image.is_swapped and image.header.orientation in QUARTER_TURNS]
    others = [image for image in differing if not (image.is_swapped and image.header.orientation in QUARTER_TURNS)]
    _reconcile_turned([image for image in turned if len(image.corners)], findings)
    sizes_are_wrong = any(not image.fits(image.stated) for image in others)
    boxes = sum(len(image.corners) for image in others)
    for image in others:
        with findings:
            scales = image.stated / image.extent
            is_plausible = image.is_swapped or scales.max() < 1.02 * scales.min()
            is_doubtful = is_plausible and not sizes_are_wrong and (boxes < ENOUGH_BOXES or scales.max() < 1)
            if len(image.corners) and image.fits(image.stated) and (is_doubtful or not image.fits(image.extent)):
                raise InputError(
                    f"{image.entry.labels_file}: the boxes are for an image of {_format_size(image.stated)}, but "
                    f"{image.entry.image.name} is {_format_size(image.extent)}. Was it resized or turned after labelling? "
                    "Use the images that were labelled or, if only the stated size is wrong, correct it."
                )
            findings.flaws[OTHER_SIZE].append(str(image.entry.image))


def _reconcile_turned(images: Sequence[LabelledImage], findings: Findings) -> None:
    as_stored, as_shown = all(i.fits(i.stated) for i in images), all(i.fits(i.extent) for i in images)
    for image in images:
        with findings:
            if as_stored == as_shown:
                raise InputError(
                    f"{image.entry.labels_file}: it states {_format_size(image.stated)}, but the EXIF rotation of "
                    f"{image.entry.image.name} makes it {_format_size(image.extent)}, and the boxes may be for either. If "
                    "they were drawn on the upright image, correct the stated size; if not, remove the EXIF rotation."
                )
            findings.flaws[TURNED if as_stored else OTHER_SIZE].append(str(image.entry.image))
            if as_stored:
                image.corners[:] = _upright_corners(image)


def _upright_corners(image: LabelledImage) -> np.ndarray:
    """Apply the EXIF quarter turn, which swaps the axes and then mirrors none, one or both of them."""
    mirrored = image.header.orientation in (6, 7), image.header.orientation in (7, 8)
    points = image.corners.reshape(-1, 2, 2)[..., ::-1]
    return np.sort(np.where(mirrored, image.extent - points, points), 1).reshape(-1, 4)


def _format_size(extent: np.ndarray) -> str:
    return f"{extent[0]:g}×{extent[1]:g}"
