"""Finds the files that `predict` is given, and chooses the names of their results."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nasyolo.data import images
from nasyolo.data.paths import files_in, spelling
from nasyolo.utils.errors import InputError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".m2ts", ".flv"}
# File systems allow 255 bytes. This leaves room for a number, a frame's number and a suffix.
MAX_STEM_BYTES, MAX_IMAGE_STEM_BYTES = 235, 251
# Matches the name of a video frame's label file.
FRAME = re.compile(r"(.*)_\d{6,}")


def find_sources(given: Sequence[Path]) -> tuple[dict[Path, Path], dict[str, int]]:
    """Return a result name for each image and video, and the number of other files by suffix."""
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
    return _make_unique(wanted), dict(skipped.most_common())


def is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def shorten(name: str, max_bytes: int = MAX_STEM_BYTES) -> str:
    while len(os.fsencode(name)) > max_bytes:
        name = name[:-1]
    return name


def _make_unique(wanted: dict[Path, Path]) -> dict[Path, Path]:
    """Add a number to each name that is already taken. Images get their names before videos do."""
    names, taken, numbers = dict[Path, Path](), {"classes"}, Counter[Path]()
    like_frames = set[str]()  # a video with one of these names would overwrite an image's label file
    for file in sorted(wanted, key=is_video):
        max_bytes = MAX_STEM_BYTES if is_video(file) else MAX_IMAGE_STEM_BYTES
        name = first = wanted[file].with_name(shorten(file.stem, max_bytes))
        while (key := spelling(str(name))) in taken or (is_video(file) and key in like_frames):
            numbers[first] += 1
            name = first.with_name(f"{shorten(first.name)}-{numbers[first] + 1}")
        names[file] = name
        taken.add(key)
        if frame := FRAME.fullmatch(key):
            like_frames.add(frame[1])
    return names
