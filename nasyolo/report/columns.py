"""Columns of plain text, and how they are set in a terminal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from nasyolo.study.intervals import Interval

GAP = 2
NOTHING = "-"


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    numeric: bool = True


def text_rows(columns: list[Column], escape: Callable[[str], str]) -> list[list[str]]:
    """The titles, and then each row."""
    return [list(map(escape, row)) for row in zip(*((each.title, *each.cells) for each in columns), strict=True)]


def signed(value: float, interval: Interval | None = None) -> str:
    return f"{value:+z.1f}" + (f" [{interval[0]:+z.1f}, {interval[1]:+z.1f}]" if interval else "")


def fitted(columns: list[Column], width: int, styles: Sequence[str] = ()) -> Iterator[Table]:
    """As many tables as it takes to cut no cell short. Each repeats the first column. `styles` are the rows'."""
    key, *others = columns
    part = [key]
    for column in others:
        if len(part) > 1 and sum(map(_width, [*part, column])) > width:
            yield _table(part, styles)
            part = [key]
        part.append(column)
    yield _table(part, styles)


def _width(column: Column) -> int:
    return GAP + max(map(cell_len, (column.title, *column.cells)))


def _table(columns: list[Column], styles: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, row_styles=styles)
    for column in columns:
        table.add_column(Text(column.title), justify="right" if column.numeric else "left", overflow="fold")
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, cells))
    return table
