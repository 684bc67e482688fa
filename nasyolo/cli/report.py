"""`nasyolo report`."""

from pathlib import Path

import click

from nasyolo.api import open_study
from nasyolo.cli.console import console
from nasyolo.cli.options import PATH, examples, format_option, milliseconds
from nasyolo.report import render
from nasyolo.study.rebudget import with_budget


@click.command(epilog=examples("report --format html > report.html", "report studies/edge-pets --budget-ms 2"))
@click.argument("study", type=PATH, required=False)
@click.option("--budget-ms", type=milliseconds, metavar="MS", help="Pick again for this tighter budget.")
@format_option
def report(study: Path | None, budget_ms: float | None, format_name: str) -> None:
    """Show STUDY, by default the latest: a search's Pareto front, or an ablation's table."""
    opened = open_study(study)
    render(format_name, with_budget(opened, budget_ms) if budget_ms else opened, console())
