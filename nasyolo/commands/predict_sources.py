"""The files that `predict` is given, and the names that their results are written under."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nasyolo.data import images
from nasyolo.data.lookup import files_in, spelling
from nasyolo.utils.errors import InputError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".m2ts", ".flv"}
# File systems allow 255 bytes. This leaves room for a number, a frame's number and a suffix.
LONGEST_STEM, LONGEST_STILL_STEM = 235, 251
# As a frame's label file is named.
FRAME = re.compile(r"(.*)_\d{6,}")


@dataclass(frozen=True)
class Sources:
    names: dict[Path, Path]  # for each file, the name of its results, without a suffix
    skipped: dict[str, int]  # the files in folders that are neither images nor videos, by suffix

    @classmethod
    def find(cls, given: Sequence[Path]) -> Sources:
        """Folders keep their layout."""
        wanted, others = dict[Path, Path](), set[Path]()
        for source in given:
            if not source.exists():
                raise InputError(f"{source}: no such file or folder. Give images, videos, or folders of them.")
            if not source.is_dir():
                wanted.setdefault(source, Path(source.name))
                continue
            files = files_in(source, {""})
            if not (known := [file for file in files if is_video(file) or file.suffix.lower() in images.SUFFIXES]):
                raise InputError(f"{source} holds no images or videos that can be read.")
            wanted |= {file: file.relative_to(source) for file in known if file not in wanted}
            others.update(files)
        skipped = Counter(file.suffix.lower() or "no suffix" for file in sorted(others - wanted.keys()))
        return cls(_distinct(wanted), dict(skipped.most_common()))


def is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def shortened(name: str, most_bytes: int = LONGEST_STEM) -> str:
    while len(os.fsencode(name)) > most_bytes:
        name = name[:-1]
    return name


def _distinct(wanted: dict[Path, Path]) -> dict[Path, Path]:
    """Where two files' results would have one name, the later gets a number. Videos come after all images."""
    names, taken, numbers = dict[Path, Path](), {"classes"}, Counter[Path]()
    like_frames = set[str]()  # a video of such a name would write its frames' labels over an image's
    for file in sorted(wanted, key=is_video):
        name = first = wanted[file].with_name(
            shortened(file.stem, LONGEST_STEM if is_video(file) else LONGEST_STILL_STEM)
        )
        while (key := spelling(str(name))) in taken or (is_video(file) and key in like_frames):
            numbers[first] += 1
            name = first.with_name(f"{shortened(first.name)}-{numbers[first] + 1}")
        names[file] = name
        taken.add(key)
        if frame := FRAME.fullmatch(key):
            like_frames.add(frame[1])
    return names
