"""`nasyolo search`."""

import time
from pathlib import Path
from typing import Any

import click

from nasyolo.cli.console import Display, console
from nasyolo.cli.options import COUNT, PATH, milliseconds, seconds, training_options
from nasyolo.report import FORMATS
from nasyolo.report.facts import facts
from nasyolo.search import SearchOptions
from nasyolo.space import read_space

# Kept back from --time, to stop the workers and print the report.
CLOSING_SECONDS = 3


@click.command()
@click.argument("space", type=PATH)
@click.option(
    "--budget-ms", type=milliseconds, required=True, metavar="MS", help="The longest that one image may take."
)
@click.option("--trials", type=COUNT, metavar="N", help="Candidates to train, besides stock. [default: 24; demo: 8]")
@click.option("--time", "limit", type=seconds, metavar="10m", help="End the whole command within this time.")
@click.option(
    "--proxy-epochs",
    type=COUNT,
    metavar="N",
    help="Length of each trial. [default: a tenth of --epochs, at least 300 steps]",
)
@click.option("--study", type=PATH, metavar="DIR", help="The study's folder. [default: under studies/]")
@click.option(
    "--workers", type=COUNT, metavar="N", help="Trainings at once. [default: one for each core; one on a GPU]"
)
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@click.option("--latency-device", metavar="DEV", help="Where latency is measured. [default: the training device]")
@training_options
def search(space: Path, limit: float | None, dry_run: bool, **given: Any) -> None:
    """Search SPACE for the best detectors within a latency budget.

    Without --data this is a demo on generated shapes. The same command again resumes the study.
    """
    deadline = None if limit is None else time.monotonic() + limit - CLOSING_SECONDS
    read_space(space)  # a typo should not have to wait for torch
    from nasyolo.search.driver import run_search
    from nasyolo.search.plan import Plan

    with Display() as display:
        plan = Plan.make(SearchOptions(space=space, deadline=deadline, **given), display)
        console(stderr=not dry_run).print(facts(plan.describe()), "")
        if dry_run:
            return
        study = run_search(plan, display)
    display.notice("")
    FORMATS["table"](study, console())
