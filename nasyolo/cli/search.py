"""`nasyolo search`."""

from typing import Any

import click

from nasyolo.cli.console import run_study
from nasyolo.cli.options import COUNT, budget_option, examples, seconds, study_options
from nasyolo.search import SAMPLERS, SearchOptions
from nasyolo.space import read_space


def image_count(text: str | int) -> int | None:
    return None if str(text).lower() == "all" else int(COUNT(text))


@click.command(
    epilog=examples("search neck_attention --budget-ms 3", "search edge --data pets/ --budget-ms 10 --time 2h")
)
@budget_option
@click.option("--trials", type=COUNT, metavar="N", help="Candidates to train, besides stock. [default: 24; demo: 8]")
@click.option("--time", "limit", type=seconds, metavar="10m", help="Use this much time for the whole command.")
@click.option(
    "--proxy-epochs",
    type=COUNT,
    metavar="N",
    help="Length of a trial that goes all the way. [default: a tenth of --epochs, at least 300 steps]",
)
@click.option(
    "--proxy-images",
    type=image_count,
    default=SearchOptions.proxy_images,
    show_default=True,
    metavar="N|all",
    help="A larger training split is sampled down to this, with the classes balanced.",
)
@click.option(
    "--confirm",
    type=click.IntRange(0, 1000),
    metavar="SEEDS",
    help="Fresh seeds for the finalists and stock. A verdict takes at least 2. [default: 3, or more as --time allows]",
)
@click.option(
    "--confirm-epochs", type=COUNT, metavar="N", help="Length of those trainings. [default: twice --proxy-epochs]"
)
@click.option(
    "--sampler",
    type=click.Choice(SAMPLERS, case_sensitive=False),
    default=SearchOptions.sampler,
    show_default=True,
    help="What proposes candidates: ours, which predicts their latency, or one of Optuna's.",
)
@study_options
def search(limit: float | None, dry_run: bool, **given: Any) -> None:
    """Search SPACE for the best detectors within a latency budget.

    Without --data this is a demo on generated shapes. The same command again resumes the study.
    """
    options = SearchOptions.within(limit, **given)
    read_space(given["space"])  # a typo should not have to wait for torch
    from nasyolo.search.driver import Search
    from nasyolo.search.search_plan import SearchPlan

    run_study(SearchPlan, Search, options, dry_run=dry_run)
