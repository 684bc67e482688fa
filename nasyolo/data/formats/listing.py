"""What a reader returns: the images of each split, with their boxes as the label files give them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nasyolo.data.findings import Findings

UNLABELLED = "Images with no label file, counted as background"


class Box(NamedTuple):
    label: int
    corners: Sequence[float]  # left, top, right, bottom
    number: object  # of its line, annotation or object, for messages
    ignored: bool = False


@dataclass
class Entry:
    image: Path
    labels_file: Path
    boxes: list[Box] = field(default_factory=list)
    normalised: bool = False  # corners are fractions of the image's sides, not pixels
    stated_size: tuple[object, object] = (None, None)  # width and height, as the label file gives them
    unit: str = "line"  # what a box's number counts

    def place(self, number: object) -> str:
        return f"{self.labels_file}, {self.unit} {number}"


@dataclass
class Listing:
    classes: list[str]
    splits: dict[str, list[Entry]] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.splits.values() for entry in entries]
