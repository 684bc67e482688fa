"""Validation and test images that come from the same source as an image that the model has seen."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from nasyolo.data.dataset import Sample
from nasyolo.data.sources import neighbouring_frames, photos

LEFT_OUT = "Validation images that are also in training, left out of validation"
LEAKS = {
    "val": "Validation images from a training photo or video, which flatters every score",
    "test": "Test images from a training or validation photo or video, left out of the test score",
}


def copies(
    seen: Sequence[Sample],
    others: Sequence[Sample],
    hashes: Mapping[Path, int] = {},
    digests: Mapping[Path, Hashable] = {},
) -> dict[Sample, Sample]:
    """Each of the others that is a copy or an augmentation of a seen image, with that image."""
    known = set(seen)
    groups = photos([*seen, *others], hashes, digests) if others else []
    return {sample: group[0] for group in groups if group[0] in known for sample in group if sample not in known}


def leaks(
    seen: Sequence[Sample],
    others: Sequence[Sample],
    hashes: Mapping[Path, int] = {},
    digests: Mapping[Path, Hashable] = {},
) -> dict[Sample, Sample]:
    """Neighbouring frames too. Without `hashes`, only names and bytes tell."""
    known, found = set(seen), copies(seen, others, hashes, digests)
    for first, second in neighbouring_frames([*seen, *others], hashes) if others else ():
        if (first in known) != (second in known):
            found.setdefault(*((second, first) if first in known else (first, second)))
    return {sample: found[sample] for sample in others if sample in found}


def places(pairs: dict[Sample, Sample]) -> list[str]:
    return [f"{sample.image}, the same as {twin.image}" for sample, twin in pairs.items()]
