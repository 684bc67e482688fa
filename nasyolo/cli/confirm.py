"""`nasyolo confirm`."""

from pathlib import Path
from typing import Any

import click

from nasyolo.api import open_study
from nasyolo.cli.console import run_study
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
from nasyolo.study.confirmation import LEAST_SEEDS
from nasyolo.study.rebudget import under
from nasyolo.training import TrainingOptions


@click.command(epilog=examples("confirm --seeds 5", "confirm studies/edge-pets --budget-ms 2"))
@click.argument("study", type=PATH, required=False)
@click.option("--budget-ms", type=milliseconds, metavar="MS", help="A tighter budget, for which the study is copied.")
@click.option("--seeds", type=click.IntRange(LEAST_SEEDS, 1000), default=SEEDS, metavar="N", help="[default: 3]")
@data_option
@weights_option
@devices_option
@workers_option
@ray_option
def confirm(
    study: Path | None,
    budget_ms: float | None,
    seeds: int,
    data: Path | None,
    weights: tuple[str, ...],
    device: str | None,
    **where: Any,
) -> None:
    """Train the finalists of STUDY, by default the latest, on fresh seeds. No new candidate is proposed.

    The study supplies its settings. Give the data or weights if they have moved.
    """
    source = open_study(study)
    is_tighter = under(source, budget_ms or source.settings.budget_ms or 0) is not source
    from nasyolo.commands import retime as derived
    from nasyolo.search.driver import Search
    from nasyolo.search.search_plan import SearchPlan

    target = derived.tightened(source, budget_ms) if budget_ms and is_tighter else source
    training = TrainingOptions(data=data, weights=weights, device=device)
    run_study(SearchPlan, Search, derived.resuming(target, training, seeds, **where), dry_run=False)
