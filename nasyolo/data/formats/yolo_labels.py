"""Parses the rows of YOLO label files. Only all rows together show what the columns after the box mean."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from nasyolo.data.findings import Findings
from nasyolo.data.formats import Box, Entry
from nasyolo.data.formats.parsing import parse_numbers, polygon_box
from nasyolo.utils.errors import InputError

# Exporters let boxes overhang a little. Anything beyond this is in pixels.
MAX_COORDINATE = 1.5
# An interpretation of the columns is plausible if this share of the rows fit it, within this tolerance.
PLAUSIBLE_SHARE, SLACK = 0.9, 0.02
# Pose rows have a few lengths, one for each kind of skeleton. Polygon rows have many.
MAX_KEYPOINT_COUNTS = 3


class Row(NamedTuple):
    entry: Entry
    number: int
    label: int
    values: Sequence[float]
    is_integer: tuple[bool, ...]  # whether each of its last two columns is written without a decimal point

    @property
    def place(self) -> str:
        return self.entry.place(self.number)

    @classmethod
    def parse(cls, entry: Entry, number: int, text: str, labels: dict[int, int]) -> Row:
        words, place = text.split(), entry.place(number)
        class_id, *values = parse_numbers(words, place)
        if class_id not in labels:
            known = f"the {len(labels)} names, which count from {min(labels, default=0)}"
            raise InputError(f"{place}: class {class_id:g} is not among {known}.")
        if len(values) < 4:
            raise InputError(f"{place}: expected `class x y width height`, found {len(values) + 1} columns.")
        return cls(entry, number, labels[int(class_id)], array("d", values), tuple(w.isdecimal() for w in words[-2:]))


def add_boxes(parsed: Sequence[Row | InputError], task: str | None, findings: Findings) -> None:
    """Add each row's box to its entry, and report errors in row order. `task` is pose, segment, obb or None."""
    rows, are_boxes = [row for row in parsed if isinstance(row, Row)], True
    long = [row for row in rows if len(row.values) > 5]
    with findings:
        _refuse_leading_scores([row for row in rows if len(row.values) == 5])
        # A tracker writes `class x y w h confidence id`, which has as many columns as a triangle.
        tracked = any(all(len(row.values) == 6 and row.is_integer[column] for row in long) for column in (0, 1))
        are_boxes = task == "pose" or (task is None and (tracked or _are_poses(long)))
    for row in parsed:
        with findings:
            if isinstance(row, InputError):
                raise row
            row.entry.boxes.append(Box(row.label, _corners(row, are_boxes), row.number))


def _corners(row: Row, is_box: bool) -> tuple[float, ...]:
    # After a polygon's pairs, one column is a confidence or a track id, and two are both.
    count = 4 if is_box else len(row.values) // 2 * 2
    if count == len(row.values) > 4 and row.is_integer[-1] and row.values[-1] > MAX_COORDINATE:
        count -= 2
    values = row.values[:count]
    if max(map(abs, values)) > MAX_COORDINATE:
        raise InputError(f"{row.place}: {max(values):g} looks like pixels. Divide by the image's width and height.")
    return _box(values) if count == 4 else polygon_box(values)


def _box(values: Sequence[float]) -> tuple[float, ...]:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _is_inside_image(values: Sequence[float]) -> bool:
    return all(-SLACK <= corner <= 1 + SLACK for corner in _box(values))


def _refuse_leading_scores(rows: Sequence[Row]) -> None:
    as_usual, shifted = (sum(_is_inside_image(row.values[start:]) for row in rows) for start in (0, 1))
    if as_usual < len(rows) / 2 and shifted > PLAUSIBLE_SHARE * len(rows):
        raise InputError(
            f"{rows[0].place}: these rows seem to have a confidence or a track id before the box. "
            "Write them as `class x y width height`."
        )


def _are_poses(rows: Sequence[Row]) -> bool:
    """Return whether the rows are boxes with keypoints. Raise if they could be polygons just as well."""
    if not rows or len({len(row.values) for row in rows}) > MAX_KEYPOINT_COUNTS:
        return False
    if all(len(row.values) % 3 == 1 and set(row.values[6::3]) <= {0, 1, 2} for row in rows):
        return True
    plausible = (_holds_its_keypoints(row.values, 2) or _holds_its_keypoints(row.values, 3) for row in rows)
    if sum(plausible) >= PLAUSIBLE_SHARE * len(rows) and not all(_is_rotated_box(row.values) for row in rows):
        raise InputError(
            f"{rows[0].place}: this could be a polygon, or a box with keypoints. In a data.yaml, give `kpt_shape` "
            "for keypoints, or `task: segment` for polygons."
        )
    return False


def _holds_its_keypoints(values: Sequence[float], columns: int) -> bool:
    """Return whether the row fits a box with keypoints of `columns` values. A keypoint at 0, 0 is unlabelled."""
    left, top, right, bottom = _box(values)
    points = [point for point in zip(values[4::columns], values[5::columns], strict=False) if any(point)]
    inside = sum(left - SLACK <= x <= right + SLACK and top - SLACK <= y <= bottom + SLACK for x, y in points)
    return _is_inside_image(values) and inside >= 0.75 * len(points)


def _is_rotated_box(values: Sequence[float]) -> bool:
    """Return whether the row is four corners whose diagonals halve each other."""
    diagonals = ((values[axis] + values[axis + 4], values[axis + 2] + values[axis + 6]) for axis in (0, 1))
    return len(values) in (8, 9) and all(math.isclose(*sums, abs_tol=0.005) for sums in diagonals)
