"""Draws a validation split from the training images. A photo's copies, and a video's frames, stay on one side."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nasyolo.data.dataset import Sample
from nasyolo.data.sources import frame_order, grouped, perceptual_hashes, photos, video_links

SHARE = 0.2
# A draw outside these shares is brought nearer.
LEAST_SHARE, MOST_SHARE = 0.1, 0.35
# Of a video that has to be cut: the frames between its two parts, which go to neither side.
GAP_SHARE = 0.05

Source = list[Sample]


def hold_out(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """The same images always give the same split."""
    hashes = perceptual_hashes(samples)
    same_photo = ((photo[0], sample) for photo in photos(samples, hashes) for sample in photo)
    sources = grouped(samples, [*same_photo, *video_links(samples, hashes)])
    draw, gap = _Draw(sources), set[Sample]()
    if not LEAST_SHARE <= draw.share <= MOST_SHARE:
        draw.approach_share(keep_classes=True)
    # Too few sources to part them whole: the long videos give their ends. A still scene's frames are no copies here.
    for video in sorted(sources, key=len, reverse=True) if draw.share < LEAST_SHARE else ():
        if len(video) < len(samples) * LEAST_SHARE:
            break
        frames = sorted(photos(video, {}), key=lambda photo: frame_order(photo[0]))
        if len(frames) > 1 and video[0] not in draw.held:
            cut = len(frames) - max(1, round(SHARE * len(frames)))
            draw.toggle([sample for photo in frames[cut:] for sample in photo])
            gap.update(sample for photo in frames[cut - int(GAP_SHARE * len(frames)) : cut] for sample in photo)
    if draw.share < LEAST_SHARE:
        draw.approach_share(keep_classes=False)
    train = [sample for sample in samples if sample not in draw.held and sample not in gap]
    return {"train": train, "val": [sample for sample in samples if sample in draw.held]}


class _Draw:
    def __init__(self, sources: list[Source]) -> None:
        """Among the sources of each rarest class, so that rare classes land on both sides."""
        self._sources, self._count, self._random = sources, sum(map(len, sources)), random.Random(0)
        self.held = set[Sample]()
        self._in_training = _images_by_class(sample for source in sources for sample in source)
        strata: dict[int, list[Source]] = defaultdict(list)
        for source in sources:
            rarest = min(_images_by_class(source), key=lambda label: (self._in_training[label], label), default=-1)
            strata[rarest].append(source)
        for stratum in (stratum for stratum in strata.values() if len(stratum) > 1):
            for source in self._random.sample(stratum, max(1, round(SHARE * len(stratum)))):
                if self._can_spare(source):
                    self.toggle(source)

    @property
    def share(self) -> float:
        return len(self.held) / max(1, self._count)

    def toggle(self, source: Source) -> None:
        if source[0] in self.held:
            self._in_training.update(_images_by_class(source))
        else:
            self._in_training.subtract(_images_by_class(source))
        self.held.symmetric_difference_update(source)

    def approach_share(self, *, keep_classes: bool) -> None:
        """Moves each source whose move brings the share nearer. An empty split is as far as one of half the images."""

        def distance(size: int) -> float:
            return abs(size / self._count - SHARE) if size else 0.51 - SHARE

        for source in self._random.sample(self._sources, len(self._sources)):
            leaves = self.held.issuperset(source)
            joins = self.held.isdisjoint(source) and (not keep_classes or self._can_spare(source))
            if distance(len(self.held) + len(source) * (joins - leaves)) < distance(len(self.held)):
                self.toggle(source)

    def _can_spare(self, source: Source) -> bool:
        """Training keeps an image of each class."""
        return all(count < self._in_training[label] for label, count in _images_by_class(source).items())


def _images_by_class(samples: Iterable[Sample]) -> Counter[int]:
    return Counter(label for sample in samples for label in set(sample.labels.tolist()))
