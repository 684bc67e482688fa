"""Tells candidates that fail from a machine that fails them all."""

import re
from collections.abc import Hashable

from nasyolo.search.task import Task
from nasyolo.study.records import Run
from nasyolo.utils.errors import RunError

# Consecutive failures with one cause that end a search: before any training has succeeded, and after.
MAX_FIRST_FAILURES, MAX_FAILURES = 4, 8


class Failures:
    """Holds failures back until one training succeeds, so that a broken machine leaves its trials pending."""

    def __init__(self, *, machine_works: bool) -> None:
        self.withheld: dict[Hashable, tuple[Task, Run]] = {}
        self._machine_works = machine_works
        self._consecutive: list[str] = []

    def add(self, task: Task, run: Run) -> list[tuple[Task, Run]]:
        """Return the results that may be recorded now."""
        self._consecutive = [*self._consecutive, run.error] if run.error else []
        self.withheld[task.key] = task, run
        self._machine_works |= bool(run.metrics and task.epochs_to_run)
        if task.epochs_to_run and not self._machine_works:
            return []
        return [self.withheld.popitem()[1] for _ in range(len(self.withheld))]

    def raise_if_hopeless(self, *, any_running: bool, any_advancing: bool) -> None:
        """Failures come sooner than successes, so the search goes on while any training makes progress."""
        if self.withheld and (not any_running or (self._are_alike(MAX_FIRST_FAILURES) and not any_advancing)):
            raise RunError(f"Every training so far has failed: {self._consecutive[-1]}")
        if self._are_alike(MAX_FAILURES) and not any_advancing:
            raise RunError(f"The last {MAX_FAILURES} trainings all failed alike: {self._consecutive[-1]}")

    def _are_alike(self, count: int) -> bool:
        last = self._consecutive[-count:]
        return len(last) == count and len({re.sub(r"\d+", "", reason) for reason in last}) == 1
