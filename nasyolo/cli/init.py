"""`nasyolo init`."""

from functools import cache, partial
from pathlib import Path

import click

from nasyolo.cli.console import Display
from nasyolo.cli.options import PATH, budget_option, examples, timing_options, timing_words
from nasyolo.families import MODELS
from nasyolo.latency import TimingOptions
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import command_line, first_free, require_new, shown, write_text

SPACES = Path("spaces")


@click.command(epilog=examples("init --data pets/ --budget-ms 10 --out space.yaml"))
@click.option("--data", type=PATH, required=True, metavar="D", help="A dataset's folder or file.")
@budget_option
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
    from nasyolo.commands.init import Draft
    from nasyolo.data import read_dataset
    from nasyolo.data.statistics import Statistics
    from nasyolo.latency.meters import meter_for
    from nasyolo.models.weights import models_held
    from nasyolo.utils.hardware import choose_device, on_threads

    if held := models_held(weights):
        if set(models) - set(held):
            raise InputError(f"--weights holds {' and '.join(held)}, and --model names another. Drop --model.")
        models = tuple(held)
    dataset = read_dataset(data, with_test=False)
    out = out or first_free(SPACES / dataset.name, ".yaml")
    dataset.refuse_writing_in(out, "--out")
    with Display() as display, on_threads(1):  # it only traces networks
        new_meter = partial(meter_for, timing, choose_device(None), len(dataset.classes), display, None)
        display.notice(f"Measuring latency on {(target := new_meter().target)}.")
        latency = cache(lambda architecture: new_meter().glance(architecture))  # a meter would hold every network
        draft = Draft.of(Statistics.of(dataset.splits["train"]), latency, budget_ms, models)
    text = draft.text(f"For {dataset.name}, within {budget_ms:g} ms on {target}.")
    write_text(out, text, new=True)
    options = ["--data", data, "--budget-ms", f"{budget_ms:g}", *timing_words(timing)]
    options += [word for file in weights for word in ("--weights", file)]
    click.echo(text)
    click.echo(f"Written to {shown(out)}.")
    click.echo(f"Next: {command_line('search', shown(out), *options)}")
