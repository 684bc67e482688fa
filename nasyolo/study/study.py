"""Opens a study folder, and picks its front and its best trial."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from nasyolo.cost import Cost
from nasyolo.errors import InputError
from nasyolo.files import read_text, write_text
from nasyolo.space import Architecture, architecture_from_dict
from nasyolo.study.metric import every_score
from nasyolo.study.records import Settings, Trial
from nasyolo.study.rows import Row, gather_rows

FORMAT = 1
MANIFEST, DATABASE, SPACE = "study.json", "optuna.db", "space.yaml"
# The user attribute of an Optuna trial that holds our whole record of it.
RECORD = "nasyolo"

Survey = Sequence[tuple[Architecture, Cost]]


@dataclass(frozen=True)
class Study:
    folder: Path
    settings: Settings
    survey: Survey  # what was timed before any training; the first is the reference of all later timings
    trials: Sequence[Trial] = ()

    @classmethod
    def open(cls, folder: Path, *, with_trials: bool = True) -> "Study":
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a study: it has no {MANIFEST}.")
        try:
            manifest = json.loads(read_text(folder / MANIFEST))
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{folder} has study format {manifest['format']}, but this nasyolo reads {FORMAT}. Upgrade it."
                )
            survey = [(architecture_from_dict(architecture), Cost(**cost)) for architecture, cost in manifest["survey"]]
            trials = _read_trials(folder / DATABASE) if with_trials else ()
            return cls(folder, Settings.from_dict(manifest["settings"]), survey, trials)
        except (ValueError, KeyError, TypeError, FileNotFoundError, sqlite3.DatabaseError) as error:
            raise InputError(f"{folder}: this study's files are damaged ({error!r}).") from None

    def write_manifest(self) -> None:
        survey = [(architecture.to_dict(), asdict(cost)) for architecture, cost in self.survey]
        manifest = {"format": FORMAT, "settings": asdict(self.settings), "survey": survey}
        write_text(self.folder / MANIFEST, json.dumps(manifest, indent=2))

    def in_state(self, state: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == state]

    def fits(self, cost: Cost) -> bool:
        return self.settings.budget_ms is None or cost.latency_ms <= self.settings.budget_ms

    def score(self, trial: Trial) -> float:
        """A complete trial's value of the study's metric."""
        return every_score(trial.metrics or {})[self.settings.metric]

    @property
    def is_ablation(self) -> bool:
        return self.settings.budget_ms is None

    @cached_property
    def rows(self) -> list[Row]:
        """An ablation has rows where a search has a front."""
        return gather_rows(self.trials) if self.is_ablation else []

    @property
    def baseline_row(self) -> Row | None:
        return next((row for row in self.rows if row.number == self.settings.baseline), None)

    @cached_property
    def front(self) -> list[Trial]:
        """Fastest first: the trials within the budget that nothing as fast outscores. Stock wins an exact tie."""
        eligible = [trial for trial in self.in_state("complete") if self.fits(trial.cost) and not self.is_ablation]
        front: list[Trial] = []
        for trial in sorted(eligible, key=lambda t: (t.cost.latency_ms, -self.score(t), not t.architecture.is_stock)):
            if not front or self.score(trial) > self.score(front[-1]):
                front.append(trial)
        return front

    @property
    def front_and_stock(self) -> list[Trial]:
        """What a report lists, slowest first."""
        stock = [trial for trial in self.in_state("complete") if trial.architecture.is_stock]
        listed = {trial.number: trial for trial in (*self.front, *stock)}
        return sorted(listed.values(), key=lambda trial: (-trial.cost.latency_ms, -self.score(trial)))

    @property
    def best(self) -> Trial | None:
        return self.front[-1] if self.front else None

    @cached_property
    def baseline(self) -> Trial | None:
        """The best stock model within the budget or, where none fits, the one trained for reference."""
        stock = [trial for trial in self.in_state("complete") if trial.architecture.is_stock]
        return max(stock, key=lambda trial: (self.fits(trial.cost), self.score(trial)), default=None)


def _read_trials(database: Path) -> list[Trial]:
    # Straight from Optuna's table: loading its storage layer would take most of a report's time.
    with closing(sqlite3.connect(database.resolve(strict=True), timeout=30)) as connection:
        rows = connection.execute("SELECT value_json FROM trial_user_attributes WHERE key = ?", [RECORD]).fetchall()
    return sorted((Trial.from_dict(json.loads(row)) for (row,) in rows), key=lambda trial: trial.number)
