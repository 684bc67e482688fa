"""`nasyolo retime`."""

from pathlib import Path

import click

from nasyolo.api import open_study
from nasyolo.cli.console import Display, console
from nasyolo.cli.options import PATH, examples, format_option, milliseconds, timing_options
from nasyolo.latency import TimingOptions
from nasyolo.report import render


@click.command(epilog=examples("retime --runtime openvino", "retime --latency-command ./time.sh --budget-ms 40"))
@click.argument("study", type=PATH, required=False)
@click.option("--budget-ms", type=milliseconds, metavar="MS", help="The budget there. [default: the study's]")
@click.option("--out", type=PATH, metavar="DIR", help="The new study's folder. [default: beside the old one]")
@format_option
@timing_options
def retime(
    study: Path | None, budget_ms: float | None, out: Path | None, format_name: str, timing: TimingOptions
) -> None:
    """Time STUDY, by default the latest, on another device or runtime, and pick again with no training.

    The result is a new study, which becomes the latest.
    """
    source = open_study(study)
    from nasyolo.commands.retime import retime

    with Display() as display:
        copy = retime(source, timing, display, budget_ms, out)
    render(format_name, copy, console())
