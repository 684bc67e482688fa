"""`nasyolo ablate`."""

from pathlib import Path

import click

from nasyolo.cli.console import Display, print_report
from nasyolo.cli.options import COUNT, examples, format_option, space_argument, study_options
from nasyolo.latency import TimingOptions
from nasyolo.search import StudyOptions
from nasyolo.space import read_space
from nasyolo.training import TrainingOptions


@click.command(epilog=examples("ablate lka_placements --data pets/ --seeds 3"))
@click.option("--seeds", type=COUNT, default=3, show_default=True, metavar="N", help="Trainings of each row.")
@click.option("--baseline", metavar="ROW", help="A row's number or a variant's name. [default: the first stock row]")
@format_option
@space_argument()
@study_options
def ablate(
    space: Path,
    seeds: int,
    baseline: str | None,
    format_name: str,
    metric: str,
    study: Path | None,
    workers: int | None,
    ray: str | None,
    dry_run: bool,
    timing: TimingOptions,
    training: TrainingOptions,
) -> None:
    """Train every row of SPACE in full, on the same seeds, and print the table.

    Run the same command again to resume. A higher --seeds adds only the missing runs.
    """
    read_space(space)  # refuse a typo before torch takes seconds to load
    from nasyolo.commands.ablate import ablate

    options = StudyOptions(
        space=space, metric=metric, study=study, workers=workers, ray=ray, timing=timing, training=training
    )
    with Display(dry_run=dry_run) as display:
        result = ablate(options, seeds, baseline, display, dry_run=dry_run)
    if not dry_run:
        print_report(result, format_name)
