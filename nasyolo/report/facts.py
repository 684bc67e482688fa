"""Labelled lines, as plans and results are printed."""

from collections.abc import Mapping

from rich.table import Table
from rich.text import Text


def facts(rows: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows.items():
        # As Text, so that brackets in a user's names are never read as markup.
        grid.add_row(Text(label), Text(value))
    return grid
