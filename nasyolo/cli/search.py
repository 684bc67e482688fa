"""`nasyolo search`."""

from pathlib import Path

import click

from nasyolo import api
from nasyolo.cli.console import Display, print_report
from nasyolo.cli.options import COUNT, budget_option, examples, max_drop_option, seconds, space_argument, study_options
from nasyolo.latency import TimingOptions
from nasyolo.search import PROXY_IMAGES, SAMPLERS
from nasyolo.training import TrainingOptions


def image_count(text: str | int) -> int | None:
    return None if str(text).lower() == "all" else int(COUNT(text))


@click.command(
    epilog=examples(
        "search --weights best.pt --data pets/ --speedup 2 --time 1h",
        "search neck_attention --budget-ms 3",
        "search edge --data pets/ --budget-ms 10 --time 2h",
    )
)
@space_argument(required=False)
@budget_option(required=False)
@click.option("--speedup", type=float, metavar="X", help="Set the budget to this many times the speed of your model.")
@max_drop_option
@click.option("--max-size", type=float, metavar="MB", help="The largest that the ONNX file may be.")
@click.option("--trials", type=COUNT, metavar="N", help="Candidates to train, besides stock. [default: 24; demo: 8]")
@click.option("--time", "limit", type=seconds, metavar="10m", help="Use this much time for the whole command.")
@click.option(
    "--proxy-epochs",
    type=COUNT,
    metavar="N",
    help="Length of a fully trained trial. [default: a tenth of --epochs, at least 300 steps]",
)
@click.option(
    "--proxy-images",
    type=image_count,
    default=PROXY_IMAGES,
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
    default=SAMPLERS[0],
    show_default=True,
    help="What proposes candidates: ours, which predicts their latency, or one of Optuna's.",
)
@study_options
def search(
    space: Path | None,
    budget_ms: float | None,
    speedup: float | None,
    max_drop: float | None,
    max_size: float | None,
    trials: int | None,
    limit: float | None,
    proxy_epochs: int | None,
    proxy_images: int | None,
    confirm: int | None,
    confirm_epochs: int | None,
    sampler: str,
    metric: str,
    study: Path | None,
    workers: int | None,
    ray: str | None,
    dry_run: bool,
    timing: TimingOptions,
    training: TrainingOptions,
) -> None:
    """Search for the best detectors within a latency budget, or for a faster form of your own model.

    Give --budget-ms, --speedup, or --max-drop alone for the fastest model that loses less. With no SPACE, one is
    written for you. Without --data this is a demo on generated shapes. The same command resumes the study.
    """
    with Display(dry_run=dry_run) as display:
        result = api.search(
            space,
            budget_ms,
            speedup=speedup,
            max_drop=max_drop,
            max_size_mb=max_size,
            training=training,
            timing=timing,
            study=study,
            observer=display,
            trials=trials,
            seconds=limit,
            metric=metric,
            confirm=confirm,
            confirm_epochs=confirm_epochs,
            proxy_epochs=proxy_epochs,
            proxy_images=proxy_images,
            sampler=sampler,
            workers=workers,
            ray=ray,
            dry_run=dry_run,
        )
    if not dry_run:
        print_report(result)
