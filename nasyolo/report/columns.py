"""Sets columns of text for a terminal."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from nasyolo.report.sheet import Column

GAP = 2


def fitted(columns: list[Column], width: int) -> Iterator[Table]:
    """As many tables as it takes to cut no cell short. Each repeats the first column."""
    key, *others = columns
    part = [key]
    for column in others:
        if len(part) > 1 and sum(map(_width, [*part, column])) > width:
            yield _table(part)
            part = [key]
        part.append(column)
    yield _table(part)


def _width(column: Column) -> int:
    return GAP + max(map(cell_len, (column.title, *column.cells)))


def _table(columns: list[Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(Text(column.title), justify="right" if column.numeric else "left", overflow="fold")
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, cells))
    return table
