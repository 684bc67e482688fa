"""`nasyolo ablate`."""

from typing import Any

import click

from nasyolo.cli.console import run_study
from nasyolo.cli.options import COUNT, examples, format_option, study_options
from nasyolo.search import AblationOptions
from nasyolo.space import read_space


@click.command(epilog=examples("ablate lka_placements --data pets/ --seeds 3"))
@click.option("--seeds", type=COUNT, default=3, show_default=True, metavar="N", help="Trainings of each row.")
@click.option("--baseline", metavar="ROW", help="A row's number or a variant's name. [default: the first stock row]")
@format_option
@study_options
def ablate(format_name: str, dry_run: bool, **given: Any) -> None:
    """Train every row of SPACE in full, on the same seeds, and print the table.

    The same command again resumes it, and a higher --seeds adds only the missing runs.
    """
    read_space(given["space"])  # a typo should not have to wait for torch
    from nasyolo.search.ablation import Ablation, AblationPlan

    run_study(AblationPlan, Ablation, AblationOptions(**given), dry_run=dry_run, format_name=format_name)
