"""Reads the lines, numbers and boxes of label files."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from nasyolo.data.findings import Findings
from nasyolo.data.formats import UNLABELLED, Entry
from nasyolo.data.paths import PathFinder, normalise
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import read_text, require_file

MAX_BOXES, MAX_LINES = 50_000, 3_000_000
MAX_LABEL_BYTES, MAX_LIST_BYTES = 8 << 20, 256 << 20
# A file of little but brackets would fill the memory. Real files have several times this many bytes to a bracket.
MIN_BYTES_PER_BRACKET = 8


def read_rows(file: Path, max_bytes: int = MAX_LIST_BYTES) -> list[tuple[int, str]]:
    if (text := read_text(file, max_bytes)).count("\n") > MAX_LINES:
        raise InputError(f"{file}: a text file may have at most {MAX_LINES:,} lines.")
    return [(number, row) for number, line in enumerate(text.split("\n"), 1) if (row := line.strip())]


def read_label_rows(entry: Entry, find: PathFinder, findings: Findings) -> list[tuple[int, str]]:
    """Return the rows of one image's label file. A missing or unreadable file is added to the findings."""
    with findings:
        if file := find(entry.labels_file):
            entry.labels_file, rows = file, read_rows(file, MAX_LABEL_BYTES)
            limit_boxes(len(rows), file)
            return rows
        findings.flaws[UNLABELLED].append(str(entry.image))
    return []


def limit_boxes(count: int, file: Path) -> None:
    if count > MAX_BOXES:
        raise InputError(f"{file}: an image may have at most {MAX_BOXES:,} boxes.")


def parse_json(text: str, file: Path, first_line: int = 1) -> Any:
    if text.count("[") + text.count("{") > 100_000 + len(text) // MIN_BYTES_PER_BRACKET:
        raise InputError(f"{file}: this JSON is nested too deeply, or is little but brackets.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{file}, line {line}: this is not valid JSON ({error.msg}).") from None
    except RecursionError, ValueError:
        raise InputError(f"{file}: this JSON is nested too deeply, or has a number that is too long.") from None


def read_json(file: Path, max_bytes: int) -> Any:
    return parse_json(read_text(file, max_bytes), file)


def read_xml(file: Path, max_bytes: int, max_tags: int) -> Element:
    require_file(file, max_bytes)
    if (content := file.read_bytes()).count(b"<") > max_tags:
        raise InputError(f"{file}: an XML file may have at most {max_tags:,} tags.")
    try:
        return ElementTree.fromstring(content.removeprefix(BOM_UTF8).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file}: this XML cannot be read ({error}).") from None


@contextmanager
def malformed_as_error(place: object, format_name: str) -> Iterator[None]:
    """Turn what goes wrong with JSON of another shape into a message."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place}: an entry has no `{error.args[0]}`, which the {format_name} format needs.") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{place}: an entry breaks the {format_name} format ({error!r}).") from None


def class_name(value: object) -> str:
    return "" if value is None else normalise(str(value)).strip()


def parse_numbers(words: Iterable[object], place: str) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(str(word)))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise InputError(f"{place}: expected a number, found '{str(word)[:40]}'.")
    return values


def polygon_box(values: Sequence[float]) -> tuple[float, ...]:
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def enclose_rotated(corners: Sequence[float], degrees: object, place: str) -> Sequence[float]:
    """Return the box around a box that is rotated about its centre. CVAT writes the angle beside the unrotated box."""
    if not degrees or not (angle := math.radians(parse_numbers([degrees], f"{place}, rotation")[0])):
        return corners
    left, top, right, bottom = corners
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down
