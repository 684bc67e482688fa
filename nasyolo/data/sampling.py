"""Takes a subset of a large training split without losing its rare classes."""

import random
from collections import Counter
from collections.abc import Sequence

from nasyolo.data.dataset import Sample

CALIBRATION_IMAGES = 200


def calibration_sample(samples: Sequence[Sample]) -> list[Sample]:
    return balanced(samples, CALIBRATION_IMAGES)


def balanced(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Choose up to `count` images. Every class gets one before any gets two, and backgrounds keep their share.

    The choice does not depend on the training seed, so that all seeds train on the same data.
    """
    seen, turns, background = Counter[int](), dict[Sample, int](), list[Sample]()
    for sample in random.Random(0).sample(samples, len(samples)):
        if labels := set(sample.labels[~sample.ignored].tolist()):
            turns[sample] = min(seen[label] for label in labels)
            seen.update(labels)
        else:
            background.append(sample)
    background = background[: len(background) * count // len(samples)]
    chosen = {*background, *sorted(turns, key=turns.__getitem__)[: count - len(background)]}
    return [sample for sample in samples if sample in chosen]
