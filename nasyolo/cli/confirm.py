"""`nasyolo confirm`."""

from pathlib import Path

import click

from nasyolo.api import open_study
from nasyolo.cli.console import Display, print_report
from nasyolo.cli.options import (
    PATH,
    data_option,
    devices_option,
    examples,
    milliseconds,
    ray_option,
    weights_option,
    workers_option,
)
from nasyolo.search import SEEDS
from nasyolo.study.confirmation import MIN_SEEDS
from nasyolo.study.rebudget import with_budget
from nasyolo.training import TrainingOptions


@click.command(epilog=examples("confirm --seeds 5", "confirm studies/edge-pets --budget-ms 2"))
@click.argument("study", type=PATH, required=False)
@click.option("--budget-ms", type=milliseconds, metavar="MS", help="A tighter budget, for which the study is copied.")
@click.option("--seeds", type=click.IntRange(MIN_SEEDS, 1000), default=SEEDS, metavar="N", help="[default: 3]")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="Of each run.  [default: as before]")
@data_option
@weights_option
@devices_option
@workers_option
@ray_option
def confirm(
    study: Path | None,
    budget_ms: float | None,
    seeds: int,
    epochs: int | None,
    data: Path | None,
    weights: tuple[str, ...],
    device: str | None,
    workers: int | None,
    ray: str | None,
) -> None:
    """Train the finalists of STUDY, by default the latest, on fresh seeds. No new candidate is proposed.

    The study supplies its settings. Give the data or weights if they have moved.
    """
    source = open_study(study)
    budget_ms = budget_ms or source.budget_ms
    with_budget(source, budget_ms)  # refuse an impossible budget before torch takes seconds to load
    from nasyolo.commands.confirm import confirm

    training = TrainingOptions(data=data, weights=weights, device=device)
    with Display() as display:
        result = confirm(source, budget_ms, seeds, epochs, training, workers, ray, display)
    print_report(result)
