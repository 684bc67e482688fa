"""Results go to standard output; progress and notices go to standard error."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from nasyolo.report import render
from nasyolo.report.facts import facts
from nasyolo.search import StudyOptions
from nasyolo.utils.observer import Observer, duration

if TYPE_CHECKING:
    from nasyolo.executors.local import Machines
    from nasyolo.search.plan import Plan
    from nasyolo.search.runner import Runner


LOG_SECONDS = 30


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Display(Observer):
    """A live bar on a terminal, and a plain line now and then in a log."""

    def __init__(self) -> None:
        self.console = console(stderr=True)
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


def run_study[Options: StudyOptions](
    make_plan: Callable[[Options, Machines, Observer], Plan],
    runner: type[Runner],
    options: Options,
    *,
    dry_run: bool,
    format_name: str = "table",
) -> None:
    """Prints the plan, carries it out, and prints the report."""
    from nasyolo.executors.local import machines_for

    with Display() as display, machines_for(options, display) as machines:
        plan = make_plan(options, machines, display)
        console(stderr=not dry_run).print(facts(plan.describe()), "")
        if dry_run:
            return
        study = runner.carry_out(plan, display)
    display.notice("")
    render(format_name, study, console())
