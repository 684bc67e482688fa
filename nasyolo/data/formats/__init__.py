"""The dataset readers. To add a format, write one module here and name it in FORMATS.

A reader is `read(path, *, with_test) -> Listing | None`. It returns None if the file or folder is not in its format.
To report a mistake and read on, it raises InputError inside `with listing.findings:`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nasyolo.data.findings import Findings

# The readers are tried in this order.
FORMATS = {
    "yolo": "nasyolo.data.formats.yolo:read",
    "coco": "nasyolo.data.formats.coco:read",
    "ndjson": "nasyolo.data.formats.ndjson:read",
    "labelme": "nasyolo.data.formats.labelme:read",
    "cvat": "nasyolo.data.formats.cvat:read",
    "voc": "nasyolo.data.formats.voc:read",
    "visdrone": "nasyolo.data.formats.visdrone:read",
}
UNLABELLED = "Images with no label file, counted as background"
NO_AREA = "Points and lines, dropped"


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
    """The images of each split, with their boxes as the label files give them."""

    classes: list[str]
    splits: dict[str, list[Entry]] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.splits.values() for entry in entries]
