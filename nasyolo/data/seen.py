"""Records a model's images, to recognise them in data that has grown, moved or been saved again."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nasyolo.data.dataset import Sample
from nasyolo.data.sources import Hashes, are_alike, original_stem, perceptual_hashes, roboflow_photo
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import file_digest, read_text, write_text
from nasyolo.utils.grouping import grouped
from nasyolo.utils.parallel import in_threads

# LEAKED is a test image with the source of a seen image. An image with several roles takes the last one.
ROLES = LEAKED, TRAIN, VAL = "leaked", "train", "val"
DIGEST_LENGTH, MAX_BYTES = 16, 1 << 30


class SeenImages:
    """Holds a perceptual hash and digests of the bytes and name of each image, but no name or picture."""

    def __init__(self, records: Mapping[str, Sequence[Sequence[str]]]) -> None:
        self.records = records
        self._by_bytes = {digest: role for role in ROLES for digest, _, _ in records[role]}
        self._by_name = grouped(
            (name, (role, int(pixel_hash, 16) if pixel_hash else None))
            for role in reversed(ROLES)
            for _, name, pixel_hash in records[role]
        )

    @classmethod
    def of(cls, roles: Mapping[str, Sequence[Sample]], hashes: Hashes) -> SeenImages:
        def record(sample: Sample) -> tuple[str, str, str]:
            image = sample.image
            return _bytes_digest(image), _name_digest(image), f"{hashes[image]:x}" if image in hashes else ""

        return cls({role: list(in_threads(record, roles[role])) for role in ROLES})

    @classmethod
    def load(cls, file: Path) -> SeenImages:
        try:
            return cls(json.loads(read_text(file, MAX_BYTES)))
        except ValueError, KeyError, TypeError:
            raise InputError(f"{file} is damaged.") from None

    def save(self, file: Path) -> None:
        write_text(file, json.dumps(self.records))

    def roles(self, samples: Sequence[Sample]) -> dict[Sample, str | None]:
        """Return the role of each image, or None if it is new to the model."""
        digests = in_threads(_bytes_digest, (sample.image for sample in samples))
        roles = {sample: self._by_bytes.get(digest) for sample, digest in zip(samples, digests, strict=True)}
        namesakes = [sample for sample in samples if not roles[sample] and _name_digest(sample.image) in self._by_name]
        hashes = perceptual_hashes(sample for sample in namesakes if not roboflow_photo(sample.image))
        for sample in namesakes:
            known, image = self._by_name[_name_digest(sample.image)], sample.image
            same = (role for role, stored in known if roboflow_photo(image) or are_alike(stored, hashes.get(image)))
            roles[sample] = next(same, None)
        return roles


def _bytes_digest(image: Path) -> str:
    return file_digest(image)[:DIGEST_LENGTH]


def _name_digest(image: Path) -> str:
    return hashlib.sha256(os.fsencode(original_stem(image))).hexdigest()[:DIGEST_LENGTH]
