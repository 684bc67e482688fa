"""A dataset in memory: where its images are, and their boxes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nasyolo.data.archives import archive_name, is_archive
from nasyolo.data.findings import Findings
from nasyolo.utils.file_watcher import FileWatcher
from nasyolo.utils.files import refuse_inside

# The label of a region that is ignored for every class.
ANY_CLASS = -1


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    height: int
    width: int
    boxes: np.ndarray  # [N, 4], corners in the pixels of the upright image
    labels: np.ndarray  # [N]
    ignored: np.ndarray  # [N], crowds and difficult objects


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    source: Path
    format: str
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]  # train, val, and test where there is one
    held_out: bool  # whether the validation split was drawn from the training images
    has_deep_images: bool  # whether some have over 8 bits, and so are stretched
    findings: Findings
    folders: frozenset[Path]  # nothing may be written in or under these

    @property
    def name(self) -> str:
        if is_archive(self.source):
            return archive_name(self.source)
        return (self.source if self.source.is_dir() else self.source.parent).resolve().name

    @property
    def problems(self) -> tuple[str, ...]:
        return self.findings.notices

    @cached_property
    def val_boxes(self) -> dict[str, int]:
        labels = np.concatenate([sample.labels[~sample.ignored] for sample in self.splits["val"]])
        return dict(zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist(), strict=True))

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of the classes and of the training and validation data. It ignores where they are stored."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for samples in (self.splits["train"], self.splits["val"]):
            digest.update(str(len(samples)).encode())
            for sample in samples:
                digest.update(self.images.digests[sample.image].encode())
                digest.update(sample.boxes.tobytes() + sample.labels.tobytes() + sample.ignored.tobytes())
        return digest.hexdigest()

    @cached_property
    def images(self) -> FileWatcher:
        return FileWatcher(sample.image for split in ("train", "val") for sample in self.splits[split])

    def refuse_writing_in(self, output: Path, option: str) -> None:
        refuse_inside(self.folders, output, option)
