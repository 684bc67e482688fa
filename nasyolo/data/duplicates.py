"""Images that are on both sides of a split."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from nasyolo.data.dataset import Sample
from nasyolo.files import file_digest
from nasyolo.parallel import in_threads

LEAKS = {
    "val": "Validation images that are also in training, which flatters every score",
    "test": "Test images that are also in training, which flatters the test score",
}


def twins(train: Sequence[Sample], other: Sequence[Sample], key: Callable[[Path], Hashable]) -> dict[Sample, Sample]:
    """Each of the other samples whose image has the same key as a training one's, with that one."""
    first = {key(sample.image): sample for sample in reversed(train)}
    return {sample: twin for sample in other if (twin := first.get(key(sample.image)))}


def copies(train: Sequence[Sample], other: Sequence[Sample]) -> dict[Sample, Sample]:
    """By their bytes. Only files whose length occurs on both sides are read."""
    if not other:
        return {}
    lengths = {sample.image: sample.image.stat().st_size for sample in (*train, *other)}
    shared = {lengths[sample.image] for sample in train} & {lengths[sample.image] for sample in other}
    suspects = [image for image, length in lengths.items() if length in shared]
    digests = dict(zip(suspects, in_threads(file_digest, suspects), strict=True))
    return twins(train, other, lambda image: digests.get(image, image))


def places(pairs: dict[Sample, Sample]) -> list[str]:
    return [f"{sample.image}, the same as {twin.image}" for sample, twin in pairs.items()]
