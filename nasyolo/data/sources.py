"""Finds images that have one source: copies and augmentations of a photo, or frames of a video."""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from nasyolo.data.dataset import Sample
from nasyolo.data.findings import Findings
from nasyolo.data.images import large_image_lock, read_preview, read_rgb
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import file_digest
from nasyolo.utils.grouping import grouped
from nasyolo.utils.parallel import in_threads

# Roboflow names each version of a photo NAME_jpg.rf.HASH.
ROBOFLOW = re.compile(r"(.+?)(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.[0-9a-z]+", re.IGNORECASE)
# A frame that is named after its video, as in clip_mp4-12 or lobby_frame_0012.
NAMED_FRAME = re.compile(
    r"(.*[._-](mp4|mov|avi|mkv|webm|m4v|mpe?g|wmv)|.+?frames?|.*(video|vid|clip|seq)[a-z]*[._-]?\d+)[._-]*f?(?<!\d)\d+",
    re.IGNORECASE,
)
THUMBNAIL_SIDE, HASH_BITS = 16, 256
# Two hashes differ in this many bits when their thumbnails have a correlation of about 0.99, and of about 0.9.
SAME_BITS, NEAR_BITS = 12, 36
# Frames up to this far apart, in name order, count as neighbours.
MAX_FRAME_GAP = 3
# An image is compared with at most this many others that have the same labels.
MAX_COMPARED = 100

Hashes = Mapping[Path, int]
Digests = Mapping[Path, Hashable]


def roboflow_photo(image: Path) -> str | None:
    return match[1] + (match[2] or "") if (match := ROBOFLOW.fullmatch(image.stem)) else None


def original_stem(image: Path) -> str:
    return match[1] if (match := ROBOFLOW.fullmatch(image.stem)) else image.stem


def perceptual_hashes(samples: Iterable[Sample]) -> Hashes:
    """Hash each image that is not blank. The more alike two thumbnails are, the fewer bits differ."""

    def hash_of(sample: Sample) -> int | None:
        # Damage is reported where the pixels are needed.
        with suppress(InputError), large_image_lock(sample.height, sample.width):
            return _perceptual_hash(read_preview(sample.image))
        return None

    distinct = {sample.image: sample for sample in samples}
    hashes = zip(distinct, in_threads(hash_of, distinct.values()), strict=True)
    return {image: value for image, value in hashes if value is not None}


def read_pixels(samples: Iterable[Sample], findings: Findings) -> tuple[Hashes, Digests]:
    """Decode the images, and return their perceptual hashes and pixel digests. Damage goes to the findings."""
    hashes, digests = dict[Path, int](), dict[Path, Hashable]()

    def read(sample: Sample) -> None:
        with findings, large_image_lock(sample.height, sample.width):
            pixels = read_rgb(sample.image)
            digests[sample.image] = sample.height, hashlib.sha256(pixels.data).digest()
            if (value := _perceptual_hash(pixels)) is not None:
                hashes[sample.image] = value

    deque(in_threads(read, {sample.image: sample for sample in samples}.values()), maxlen=0)
    return hashes, digests


def _perceptual_hash(pixels: np.ndarray) -> int | None:
    small = cv2.resize(pixels, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).ravel().astype(np.int64)
    signs = _directions() @ (len(grey) * grey - grey.sum()) > 0
    return int.from_bytes(np.packbits(signs).tobytes()) if np.ptp(grey) else None


def are_alike(first: int | None, second: int | None, bits: int = SAME_BITS) -> bool:
    return first is not None and second is not None and (first ^ second).bit_count() <= bits


def group_copies(samples: Sequence[Sample], hashes: Hashes, digests: Digests) -> list[list[Sample]]:
    """Group images with the same bytes, pixel digest or Roboflow name, or with the same look and labels."""
    same_bytes, first = _file_digests(samples), dict[Hashable, Sample]()
    labelled_alike: dict[Hashable, list[Sample]] = defaultdict(list)

    def links() -> Iterator[tuple[Sample, Sample]]:
        for sample in samples:
            image = sample.image
            for key in filter(None, (image, same_bytes.get(image), digests.get(image), roboflow_photo(image))):
                yield first.setdefault(key, sample), sample
            if image in hashes and len(sample.labels):
                others = labelled_alike[_rough_labels(sample)]
                yield from ((other, sample) for other in others if are_alike(hashes[image], hashes[other.image]))
                others += [sample] * (len(others) < MAX_COMPARED)

    return connected_groups(samples, links())


def group_sources(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Group the copies of a photo, and the frames of a video."""
    hashes = perceptual_hashes(samples)
    same_photo = ((photo[0], sample) for photo in group_copies(samples, hashes, digests={}) for sample in photo)
    return connected_groups(samples, [*same_photo, *video_links(samples, hashes)])


def video_links(samples: Sequence[Sample], hashes: Hashes) -> Iterator[tuple[Sample, Sample]]:
    """Yield pairs of frames that follow each other, judged by their names or by their look."""
    for frames in _sequences(samples):
        yield from (pair for pair in pairwise(frames) if _is_one_video(*pair))
        yield from (pair for pair in _neighbours(frames) if _are_near(*pair, hashes))


def neighbouring_frames(samples: Sequence[Sample], hashes: Hashes) -> Iterator[tuple[Sample, Sample]]:
    """Yield pairs like `video_links`, but only if their objects agree: a fixed camera makes all images alike."""
    for frames in _sequences(samples):
        for pair in _neighbours(frames):
            if _is_one_video(*pair) or (_are_near(*pair, hashes) and _share_objects(*pair)):
                yield pair


def connected_groups(samples: Sequence[Sample], links: Iterable[tuple[Sample, Sample]]) -> list[list[Sample]]:
    groups = {sample: [sample] for sample in samples}
    for first, second in links:
        smaller, larger = sorted((groups[first], groups[second]), key=len)
        if smaller is not larger:
            larger += smaller
            groups |= dict.fromkeys(smaller, larger)
    return list(grouped((id(groups[sample]), sample) for sample in samples).values())


def frame_order(sample: Sample) -> list[tuple[int, str]]:
    """Return a key that sorts by name, with frame 10 after frame 9."""
    parts = re.split(r"(\d+)", original_stem(sample.image))
    return [(len(part.lstrip("0")), part.lstrip("0")) if place % 2 else (0, part) for place, part in enumerate(parts)]


def _sequences(samples: Sequence[Sample]) -> Iterable[list[Sample]]:
    """Yield sorted lists of images whose names differ only in numbers, across folders and within each folder."""
    in_order = sorted(samples, key=frame_order)
    for frames in grouped((re.sub(r"\d+", "0", original_stem(sample.image)), sample) for sample in in_order).values():
        yield frames
        by_folder = grouped((sample.image.parent, sample) for sample in frames)
        yield from by_folder.values() if len(by_folder) > 1 else ()


def _neighbours(frames: Sequence[Sample]) -> Iterator[tuple[Sample, Sample]]:
    return ((frame, later) for place, frame in enumerate(frames, 1) for later in frames[place : place + MAX_FRAME_GAP])


def _is_one_video(first: Sample, second: Sample) -> bool:
    one, other = (NAMED_FRAME.fullmatch(original_stem(sample.image)) for sample in (first, second))
    return bool(one and other and one[1] == other[1])


def _are_near(first: Sample, second: Sample, hashes: Hashes) -> bool:
    same_size = (first.height, first.width) == (second.height, second.width)
    return same_size and are_alike(hashes.get(first.image), hashes.get(second.image), NEAR_BITS)


def _share_objects(first: Sample, second: Sample) -> bool:
    """Return whether most boxes of `first` have one of their class in `second` with an IoU over 0.5."""
    if not len(first.labels) or not len(second.labels):
        return False
    one, other = first.boxes[:100, None], second.boxes[None]
    shared = (np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2])).clip(0).prod(2)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(2) for boxes in (one, other))
    matches = (shared > (areas - shared) / 2) & (first.labels[:100, None] == second.labels)
    return bool(matches.any(1).mean() > 0.5)


def _rough_labels(sample: Sample) -> Hashable:
    return sample.labels.tobytes(), (sample.boxes / ([sample.width, sample.height] * 2)).round(2).tobytes()


def _file_digests(samples: Sequence[Sample]) -> Digests:
    """Return digests of the files that share their size with another. No other file can be a copy."""
    lengths = {sample.image: sample.image.stat().st_size for sample in samples}
    counts = Counter(lengths.values())
    suspects = [image for image, length in lengths.items() if counts[length] > 1]
    return dict(zip(suspects, in_threads(file_digest, suspects), strict=True))


@cache
def _directions() -> np.ndarray:
    # Models store hashes, so these projections must not depend on a library's random numbers.
    stream = hashlib.shake_128(b"nasyolo").digest(HASH_BITS * THUMBNAIL_SIDE**2)
    return np.frombuffer(stream, np.int8).reshape(HASH_BITS, -1).astype(np.int64)
