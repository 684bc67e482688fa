"""The command line. Each command imports torch only once it needs it, so that help and reports start at once."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from nasyolo import __version__
from nasyolo.cli.ablate import ablate
from nasyolo.cli.check import check
from nasyolo.cli.compare import compare
from nasyolo.cli.confirm import confirm
from nasyolo.cli.export import export
from nasyolo.cli.init import init
from nasyolo.cli.options import examples
from nasyolo.cli.predict import predict
from nasyolo.cli.report import report
from nasyolo.cli.retime import retime
from nasyolo.cli.schema import schema
from nasyolo.cli.search import search
from nasyolo.cli.train import train
from nasyolo.cli.val import val
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.script import leave_if_worker


class Commands(click.Group):
    """Gives each way of ending its message and exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()  # or a failed write would show only at exit, as a traceback
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (InputError, RunError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except OSError as error:
            _drop_unwritten_output()
            cause = f"{error.filename}: {error.strerror}." if error.filename else error
            click.echo(f"Error: {cause}{_resuming(ctx)}", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo(f"Interrupted.{_resuming(ctx)}", err=True)
            ctx.exit(130)


def _drop_unwritten_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _resuming(ctx: click.Context) -> str:
    return " The same command resumes." * (ctx.invoked_subcommand in ("search", "ablate", "confirm", "train"))


@click.group(
    cls=Commands,
    commands=[init, search, ablate, report, confirm, retime, train, val, compare, predict, export, check, schema],
    epilog=examples(
        "search --weights best.pt --data pets/ --speedup 2", "search neck_attention --budget-ms 3", "train best"
    ),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="nasyolo %(version)s")
def cli() -> None:
    """Make your object detector faster, or find the most accurate one that meets a latency budget."""


def main() -> None:
    leave_if_worker()
    # A stream that was closed before we started is None, and the next file to be opened would get its number.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    gc.set_threshold(20_000)  # imports, datasets and studies are many objects that all stay
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A redirected stream may have an encoding without our plot's marks, as on Windows.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    cli(prog_name="nasyolo")
