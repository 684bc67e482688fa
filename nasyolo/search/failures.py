"""Tells candidates that fail from a machine that fails them all."""

import re
from collections.abc import Hashable

from nasyolo.search.task import Task
from nasyolo.study.records import Run
from nasyolo.utils.errors import RunError

# In a row and for one reason: before any training has succeeded, and after.
MOST_FAILURES, MOST_ALIKE = 4, 8


class Failures:
    """Until one training succeeds, failures are not recorded, so that their trials stay open for the next run."""

    def __init__(self, *, machine_works: bool) -> None:
        self.withheld: dict[Hashable, tuple[Task, Run]] = {}
        self._machine_works = machine_works
        self._in_a_row: list[str] = []

    def record(self, task: Task, run: Run) -> None:
        self._in_a_row = [*self._in_a_row, run.error] if run.error else []
        self.withheld[task.key] = task, run
        self._machine_works |= bool(run.metrics and task.epochs_to_run)
        while self.withheld and (self._machine_works or not task.epochs_to_run):
            _, (own, end) = self.withheld.popitem()
            own.record(end)

    def require_hope(self, *, any_open: bool, any_advancing: bool) -> None:
        """Failures come sooner than successes, so there is hope while any training makes progress."""
        if self.withheld and (not any_open or (self._alike(MOST_FAILURES) and not any_advancing)):
            raise RunError(f"Every training so far has failed: {self._in_a_row[-1]}")
        if self._alike(MOST_ALIKE) and not any_advancing:
            raise RunError(f"The last {MOST_ALIKE} trainings all failed alike: {self._in_a_row[-1]}")

    def _alike(self, count: int) -> bool:
        last = self._in_a_row[-count:]
        return len(last) == count and len({re.sub(r"\d+", "", reason) for reason in last}) == 1
