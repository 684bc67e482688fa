"""Columns and labelled lines of plain text, and their layout in a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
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


def text_rows(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    """Return the titles, and then the cells of each row."""
    return list(zip(*((column.title, *column.cells) for column in columns), strict=True))


def signed(value: float, interval: Interval | None = None, decimals: int = 1) -> str:
    style = f"+z.{decimals}f"
    return f"{value:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")


def sort_value(cell: str) -> str | None:
    """Return the number that a cell starts with."""
    number = re.match(r"[-+]?\d+(\.\d+)?", cell)
    return "0" if cell == "baseline" else number[0] if number else None


def fitted(columns: list[Column], width: int, styles: Sequence[str] = ()) -> Iterator[Table]:
    """Yield as many tables as the columns need at this width. Every table repeats the first column."""
    parts = [columns[:1]]
    for column in columns[1:]:
        if len(parts[-1]) > 1 and sum(map(_width, [*parts[-1], column])) > width + GAP:
            parts.append(columns[:1])
        parts[-1].append(column)
    for part in parts:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, row_styles=styles)
        for column in part:
            table.add_column(Text(column.title), justify="right" if column.numeric else "left", overflow="fold")
        for cells in text_rows(part)[1:]:
            table.add_row(*map(Text, cells))
        yield table


def facts(rows: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows.items():
        # Text keeps Rich from reading brackets in a name as markup.
        grid.add_row(Text(label), Text(value))
    return grid


def _width(column: Column) -> int:
    return GAP + max(map(cell_len, (column.title, *column.cells)))
