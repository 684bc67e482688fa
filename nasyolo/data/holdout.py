"""Draws a validation split from the training images. A photo's copies, and a video's frames, stay on one side."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from nasyolo.data.dataset import Sample
from nasyolo.data.sources import frame_order, group_copies, group_sources
from nasyolo.utils.grouping import grouped

SHARE = 0.2
# A random split whose share is outside these limits is adjusted.
MIN_SHARE, MAX_SHARE = 0.1, 0.35
# When a video must be cut, this share of its frames is dropped between the two parts.
GAP_SHARE = 0.05

Source = list[Sample]


def hold_out(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Return the training and validation splits. The same images always give the same result."""
    sources = group_sources(samples)
    split, gap = _RandomSplit(sources), set[Sample]()
    if not MIN_SHARE <= split.share <= MAX_SHARE:
        split.approach_share(keep_classes=True)
    # With too few sources, the ends of long videos are held out. Frames that only look alike may be separated here.
    for video in sorted(sources, key=len, reverse=True) if split.share < MIN_SHARE else ():
        if len(video) < len(samples) * MIN_SHARE:
            break
        frames = sorted(group_copies(video, hashes={}, digests={}), key=lambda photo: frame_order(photo[0]))
        if len(frames) > 1 and video[0] not in split.held:
            cut = len(frames) - max(1, round(SHARE * len(frames)))
            split.toggle([sample for photo in frames[cut:] for sample in photo])
            gap.update(sample for photo in frames[cut - int(GAP_SHARE * len(frames)) : cut] for sample in photo)
    if split.share < MIN_SHARE:
        split.approach_share(keep_classes=False)
    train = [sample for sample in samples if sample not in split.held and sample not in gap]
    return {"train": train, "val": [sample for sample in samples if sample in split.held]}


class _RandomSplit:
    """Holds out whole sources, stratified by their rarest class so that rare classes land on both sides."""

    def __init__(self, sources: list[Source]) -> None:
        self._sources, self._count, self._random = sources, sum(map(len, sources)), random.Random(0)
        self.held = set[Sample]()
        self._in_training = _images_by_class(sample for source in sources for sample in source)
        strata = grouped((self._rarest_class(source), source) for source in sources)
        for stratum in (stratum for stratum in strata.values() if len(stratum) > 1):
            for source in self._random.sample(stratum, max(1, round(SHARE * len(stratum)))):
                if self._leaves_every_class(source):
                    self.toggle(source)

    @property
    def share(self) -> float:
        return len(self.held) / max(1, self._count)

    def toggle(self, source: Source) -> None:
        adjust = self._in_training.update if source[0] in self.held else self._in_training.subtract
        adjust(_images_by_class(source))
        self.held.symmetric_difference_update(source)

    def approach_share(self, *, keep_classes: bool) -> None:
        """Move each source whose move brings the share nearer to SHARE. Holding out half beats holding out none."""

        def distance(size: int) -> float:
            return abs(size / self._count - SHARE) if size else 0.51 - SHARE

        for source in self._random.sample(self._sources, len(self._sources)):
            leaves = self.held.issuperset(source)
            joins = self.held.isdisjoint(source) and (not keep_classes or self._leaves_every_class(source))
            if distance(len(self.held) + len(source) * (joins - leaves)) < distance(len(self.held)):
                self.toggle(source)

    def _rarest_class(self, source: Source) -> int:
        return min(_images_by_class(source), key=lambda label: (self._in_training[label], label), default=-1)

    def _leaves_every_class(self, source: Source) -> bool:
        return all(count < self._in_training[label] for label, count in _images_by_class(source).items())


def _images_by_class(samples: Iterable[Sample]) -> Counter[int]:
    return Counter(label for sample in samples for label in set(sample.labels.tolist()))
