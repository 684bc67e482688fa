"""The checks that take a decoding of every image."""

from itertools import chain

from nasyolo.data import leaks
from nasyolo.data.dataset import Dataset
from nasyolo.data.sources import read_pixels


def audit_pixels(dataset: Dataset) -> None:
    """Adds to the dataset's findings the damaged images, and the leaks that only pixels show."""

    hashes, digests = read_pixels(chain.from_iterable(dataset.splits.values()), dataset.findings)
    seen = dataset.splits.get("train", [])
    for split, kind in leaks.LEAKS.items():
        others = dataset.splits.get(split, [])
        dataset.findings.flaws[kind] = leaks.places(leaks.leaks(seen, others, hashes, digests))
        seen = seen + others
