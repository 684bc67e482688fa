"""A sample of a large training split, in which rare classes are not lost."""

import random
from collections import Counter
from collections.abc import Sequence

from nasyolo.data.dataset import Sample

CALIBRATION_IMAGES = 200


def calibration_sample(samples: Sequence[Sample]) -> list[Sample]:
    """What the ranges of int8 are taken from."""
    return balanced(samples, min(len(samples), CALIBRATION_IMAGES))


def balanced(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Every class gets its first image before any gets its second, and so on. Background keeps its share.

    It is the same for every seed, so that fresh seeds repeat a training on the same data.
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
