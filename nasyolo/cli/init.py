"""`nasyolo init`."""

from pathlib import Path

import click

from nasyolo.cli.console import Display
from nasyolo.cli.options import PATH, budget_option, examples, timing_options, timing_words
from nasyolo.families import MODELS
from nasyolo.latency import TimingOptions
from nasyolo.utils.files import command_line, display_path, require_new


@click.command(epilog=examples("init --data pets/ --budget-ms 10 --out space.yaml"))
@click.option("--data", type=PATH, required=True, metavar="D", help="A dataset's folder or file.")
@budget_option(required=True)
@click.option(
    "--model",
    "models",
    type=click.Choice(list(MODELS), case_sensitive=False),
    multiple=True,
    metavar="NAME",
    help="Keep to this model; it may be repeated. [default: the scales of each family that suit the budget]",
)
@click.option("--weights", multiple=True, metavar="FILE", help="Keep to the model in this file, to start from it.")
@click.option("--out", type=PATH, metavar="FILE", help="Where to write the space. [default: under spaces/]")
@timing_options
def init(
    data: Path,
    budget_ms: float,
    models: tuple[str, ...],
    weights: tuple[str, ...],
    out: Path | None,
    timing: TimingOptions,
) -> None:
    """Write a short space that suits a dataset's images and objects, and this device."""
    require_new(out)
    from nasyolo.commands.init import init

    with Display() as display:
        out, text = init(data, budget_ms, models, weights, out, timing, display)
    options = ["--data", data, "--budget-ms", f"{budget_ms:g}", *timing_words(timing)]
    options += [word for file in weights for word in ("--weights", file)]
    click.echo(text)
    click.echo(f"Written to {display_path(out)}.")
    click.echo(f"Next: {command_line('search', display_path(out), *options)}")
