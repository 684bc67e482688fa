"""Measures the proportions of a split's images and the sizes of its objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nasyolo.data.dataset import Sample

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True, kw_only=True)
class Statistics:
    long_side: int  # of the median image, in pixels
    aspect: float  # the width over height that wastes the least of a network's input
    orientations: dict[str, float]  # shares of the images
    # Percentiles of the root of a box's area and of its longer side, as shares of the image's long side.
    object_sizes: dict[int, float]
    object_lengths: dict[int, float]
    objects_per_image: float
    most_objects: int

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Statistics:
        extents = np.array([(sample.width, sample.height) for sample in samples])
        aspects, boxes = extents[:, 0] / extents[:, 1], [sample.boxes[~sample.ignored] for sample in samples]
        counts = list(map(len, boxes))
        corners = np.concatenate(boxes) / np.repeat(extents.max(1), counts)[:, None]
        sides = corners[:, 2:] - corners[:, :2]
        orientations = {"landscape": aspects > 1, "portrait": aspects < 1, "square": aspects == 1}
        return cls(
            long_side=int(np.median(extents.max(1))),
            # The median wastes the least, but a square is fairer if about half the images are portrait.
            aspect=float(np.clip(1, *np.percentile(aspects, [40, 60], method="nearest"))),
            orientations={name: float(flags.mean()) for name, flags in orientations.items() if flags.any()},
            object_sizes=_percentiles(np.sqrt(sides.prod(1))),
            object_lengths=_percentiles(sides.max(1)),
            objects_per_image=float(np.mean(counts)),
            most_objects=max(counts),
        )

    @property
    def orientations_in_words(self) -> str:
        return ", ".join(f"{share:.0%} {name}" for name, share in self.orientations.items())


def _percentiles(values: np.ndarray) -> dict[int, float]:
    return dict(zip(PERCENTILES, np.percentile(values, PERCENTILES).tolist(), strict=True))
