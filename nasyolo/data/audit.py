"""The checks that take a decoding of every image."""

import hashlib

from nasyolo.data import duplicates
from nasyolo.data.dataset import Dataset, Sample
from nasyolo.data.images import read_rgb, room_for
from nasyolo.parallel import in_threads


def audit_pixels(dataset: Dataset) -> None:
    """Adds to the dataset's findings the damaged images, and the copies that were saved again or given other tags."""

    def digest(sample: Sample) -> object:
        with dataset.findings, room_for(sample.height, sample.width):
            return sample.height, hashlib.sha256(read_rgb(sample.image).data).digest()
        return sample.image

    samples = {sample.image: sample for split in dataset.splits.values() for sample in split}
    digests = dict(zip(samples, in_threads(digest, samples.values()), strict=True))
    for split, kind in duplicates.LEAKS.items():
        pairs = duplicates.twins(dataset.splits.get("train", ()), dataset.splits.get(split, ()), digests.get)
        dataset.findings.flaws[kind] = duplicates.places(pairs)
