"""Options and value types that several commands share."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from nasyolo.inference.metrics import TITLES
from nasyolo.latency import TimingOptions
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.report import FORMATS
from nasyolo.space.architecture import PRECISIONS
from nasyolo.space.bundled import bundled, find_space
from nasyolo.space.size import MAX_SIDE, MIN_SIDE, STRIDE, Size
from nasyolo.study.records import MARGIN
from nasyolo.training import TrainingOptions

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SECONDS_IN = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

data_option = click.option(
    "--data", type=PATH, metavar="D", help="A dataset's folder or file. The format is recognised."
)
device_option = click.option(
    "--device", metavar="DEV", help="cpu, mps, cuda or a GPU's number. [default: a GPU if there is one]"
)
devices_option = click.option(
    "--device", metavar="DEV", help="cpu, mps, cuda, or GPUs' numbers such as 0,1,2,3. [default: the GPUs, if any]"
)
workers_option = click.option(
    "--workers", type=COUNT, metavar="N", help="Trainings at once. [default: one a core, or up to 3 a GPU]"
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Train on a running Ray cluster: HOST:PORT or auto.")
format_option = click.option(
    "--format", "format_name", type=click.Choice(list(FORMATS)), default="table", show_default=True
)
weights_option = click.option(
    "--weights",
    multiple=True,
    metavar="coco|none|MODEL",
    help="What to start from: a .pt or a model folder. Repeat it for several models. [default: coco with --data]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def examples(*commands: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  nasyolo {command}" for command in commands)


def space_file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    return path and (path if context.resilient_parsing else find_space(path))


def complete_space(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    names = [CompletionItem(name) for name in bundled() if typed and name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


def space_argument(*, required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("space", type=PATH, required=required, callback=space_file, shell_complete=complete_space)


def milliseconds(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise ValueError(f"{text} is not a positive number of milliseconds.")
    return value


def budget_option(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    text = "The longest that one image may take."
    return click.option("--budget-ms", type=milliseconds, required=required, metavar="MS", help=text)


max_drop_option = click.option(
    "--max-drop", type=float, metavar="POINTS", help=f"The loss that still counts as no worse. [default: {MARGIN:g}]"
)


def input_size(text: str) -> Size:
    sides = [int(side) for side in text.lower().split("x")] if re.fullmatch(r"\d+([xX]\d+)?", text) else [0]
    if any(side % STRIDE or not MIN_SIDE <= side <= MAX_SIDE for side in sides):
        raise ValueError(f"'{text}' is not a size such as 320 or 256x320, in multiples of {STRIDE} up to {MAX_SIDE}.")
    return Size(sides[0], sides[-1])


imgsz_option = click.option(
    "--imgsz", type=input_size, metavar="N|HxW", help="The input's longer side, or both. [default: as trained]"
)


def seconds(text: str) -> float:
    part = r"(\d+(?:\.\d+)?) ?(min|[smhd]) ?"
    if not re.fullmatch(f"(?:{part})+", text.lower()):
        raise ValueError(f"'{text}' is not a time such as 90s, 10m or 1h30m.")
    return sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(part, text.lower()))


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the training options, and pass them to the command as one `training` argument."""

    @data_option
    @weights_option
    @click.option("--epochs", type=COUNT, metavar="N", help="Length of the full training. [default: 100]")
    @click.option("--batch", type=click.IntRange(1, 4096), metavar="N", help="Images in each step. [default: 16]")
    @click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Seed of all randomness. [default: 0]")
    @devices_option
    @functools.wraps(command)
    def with_training(
        data: Path | None,
        weights: tuple[str, ...],
        epochs: int | None,
        batch: int | None,
        seed: int | None,
        device: str | None,
        **others: Any,
    ) -> None:
        training = TrainingOptions(data=data, weights=weights, epochs=epochs, batch=batch, seed=seed, device=device)
        command(training=training, **others)

    return with_training


def timing_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the timing options, and pass them to the command as one `timing` argument."""

    @click.option(
        "--latency-device",
        metavar="DEV",
        help="Where to time; `remote` if --latency-command does so elsewhere. [default: the first training device]",
    )
    @click.option(
        "--runtime",
        type=str.lower,
        metavar="R",
        help=f"{', '.join(RUNTIMES)}. [default: onnxruntime on a CPU, torch on a GPU]",
    )
    @click.option(
        "--latency-threads", type=COUNT, default=1, metavar="N", help="CPU threads to time with. [default: 1]"
    )
    @click.option(
        "--precision",
        type=click.Choice(PRECISIONS, case_sensitive=False),
        help="To time in. [default: fp32; fp16 on a GPU]",
    )
    @click.option(
        "--latency-command", metavar="CMD", help="Your own command, which times the file {onnx} and prints the ms."
    )
    @click.option("--latency-timeout", type=seconds, default="20m", metavar="20m", help="For one run of that command.")
    @functools.wraps(command)
    def with_timing(
        latency_device: str | None,
        runtime: str | None,
        latency_threads: int,
        precision: str | None,
        latency_command: str | None,
        latency_timeout: float,
        **others: Any,
    ) -> None:
        timing = TimingOptions(
            device=latency_device,
            runtime=runtime,
            threads=latency_threads,
            precision=precision,
            command=latency_command,
            timeout=latency_timeout,
        )
        command(timing=timing, **others)

    return with_timing


def timing_words(timing: TimingOptions) -> list[str]:
    """Return the command-line arguments that give these options."""
    words, usual = [], vars(TimingOptions())
    for name, value in vars(timing).items():
        option = name if name in ("runtime", "precision") else f"latency-{name}"
        words += [f"--{option}", f"{value:g}s" if name == "timeout" else str(value)] if value != usual[name] else []
    return words


def study_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `search` and `ablate` share."""
    for option in (
        training_options,
        timing_options,
        click.option("--dry-run", is_flag=True, help="Print the plan and stop."),
        ray_option,
        workers_option,
        click.option("--study", type=PATH, metavar="DIR", help="The study's folder. [default: under studies/]"),
        click.option("--metric", default="map", metavar="M", help=f"{', '.join(TITLES)} or class:NAME. [default: map]"),
    ):
        command = option(command)
    return command
