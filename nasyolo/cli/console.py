"""Results go to standard output; progress and notices go to standard error."""

import json
import time
from typing import Self

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from nasyolo.report import render
from nasyolo.report.columns import facts
from nasyolo.study import Study
from nasyolo.utils.observer import Observer, duration

LOG_SECONDS = 30


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Display(Observer):
    """Shows a live progress bar on a terminal, and a plain line now and then in a log."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self.console, self._dry_run = console(stderr=True), dry_run
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=1, left="")
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def plan(self, rows: dict[str, str]) -> None:
        console(stderr=not self._dry_run).print(facts(rows), "")  # the plan is a dry run's result

    def notice(self, message: str) -> None:
        self.console.print(message, soft_wrap=True)

    def progress(self, activity: str, share: float, seconds_left: float | None) -> None:
        left = "" if seconds_left is None else f"{duration(seconds_left)} left"
        if self.console.is_interactive:
            self._bar.update(self._task, description=activity, completed=share, left=left)
            self._bar.start()
        elif time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            self.notice(f"{share:.0%}: {activity}, {left}".removesuffix(", "))


def print_facts(rows: dict[str, str]) -> None:
    console().print(facts(rows))


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def print_report(study: Study, format_name: str = "table") -> None:
    """Print the report after a command's progress lines."""
    console(stderr=True).print()
    render(format_name, study, console())
