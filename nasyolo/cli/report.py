"""`nasyolo report`."""

from pathlib import Path

import click

from nasyolo.cli.console import console
from nasyolo.cli.options import PATH
from nasyolo.report import FORMATS
from nasyolo.study import Study
from nasyolo.study.locate import latest_study


@click.command()
@click.argument("study", type=PATH, required=False)
@click.option("--format", "format_name", type=click.Choice(list(FORMATS)), default="table", show_default=True)
def report(study: Path | None, format_name: str) -> None:
    """Show the Pareto front of STUDY, by default the latest one."""
    FORMATS[format_name](Study.open(study or latest_study()), console())
