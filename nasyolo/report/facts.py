"""Lays out labelled lines for the terminal."""

from collections.abc import Mapping

from rich.table import Table
from rich.text import Text


def facts(rows: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows.items():
        # Text keeps Rich from reading brackets in a name as markup.
        grid.add_row(Text(label), Text(value))
    return grid
