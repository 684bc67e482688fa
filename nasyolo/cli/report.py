"""`nasyolo report`."""

from pathlib import Path

import click

from nasyolo.cli.console import console
from nasyolo.cli.options import PATH, format_option
from nasyolo.report import FORMATS
from nasyolo.study import Study
from nasyolo.study.locate import latest_study


@click.command()
@click.argument("study", type=PATH, required=False)
@format_option
def report(study: Path | None, format_name: str) -> None:
    """Show STUDY, by default the latest: a search's Pareto front, or an ablation's table."""
    FORMATS[format_name](Study.open(study or latest_study()), console())
