"""Finds validation and test images that have the same source as an image that the model has seen."""

from collections.abc import Sequence
from itertools import chain

from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.sources import Digests, Hashes, group_copies, neighbouring_frames, read_pixels

LEFT_OUT = "Validation images that are also in training, left out of validation"
LEAKS = {
    "val": "Validation images from a training photo or video, which flatters every score",
    "test": "Test images from a training or validation photo or video, left out of the test score",
}

# Maps a leaked image to the seen image that has the same source.
Twins = dict[Sample, Sample]


def copies(seen: Sequence[Sample], others: Sequence[Sample], hashes: Hashes, digests: Digests) -> Twins:
    known = set(seen)
    groups = group_copies([*seen, *others], hashes, digests) if others else []
    return {sample: group[0] for group in groups if group[0] in known for sample in group if sample not in known}


def leaks(seen: Sequence[Sample], others: Sequence[Sample], hashes: Hashes, digests: Digests) -> Twins:
    """Return the copies and the neighbouring video frames. With empty `hashes`, only names and bytes are compared."""
    known, found = set(seen), copies(seen, others, hashes, digests)
    for first, second in neighbouring_frames([*seen, *others], hashes) if others else ():
        if (first in known) != (second in known):
            found.setdefault(*((second, first) if first in known else (first, second)))
    return {sample: found[sample] for sample in others if sample in found}


def places(twins: Twins) -> list[str]:
    return [f"{sample.image}, the same as {twin.image}" for sample, twin in twins.items()]


def audit_pixels(dataset: Dataset) -> None:
    """Decode every image, and add to the findings the damaged ones and the leaks that only pixels show."""
    hashes, digests = read_pixels(chain.from_iterable(dataset.splits.values()), dataset.findings)
    seen = dataset.splits.get("train", [])
    for split, kind in LEAKS.items():
        others = dataset.splits.get(split, [])
        dataset.findings.flaws[kind] = places(leaks(seen, others, hashes, digests))
        seen = seen + others
