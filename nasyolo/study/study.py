"""Opens a study folder, and picks its front and its best trial."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from nasyolo.inference.metrics import every_score
from nasyolo.latency import Cost
from nasyolo.space import Architecture, architecture_from_dict
from nasyolo.study.confirmation import Confirmation
from nasyolo.study.records import Finals, Run, Settings, Trial, UserModel
from nasyolo.study.rows import Row, gather_rows
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import is_held, read_text, write_text

FORMAT = 5
MANIFEST, DATABASE, SPACE, CHECKPOINTS = "study.json", "optuna.db", "space.yaml", ".checkpoints"
# The user attribute of an Optuna trial that holds our whole record of it.
RECORD = "nasyolo"
# User attributes of the Optuna study. Optuna freezes a scored trial, so its later records are kept here too.
FINALS, YOURS, LATER = "nasyolo.finals", "nasyolo.yours", "nasyolo.trial."
# What each `basis` says of the best trial.
STANDINGS = {
    "better": "confirmed better than stock",
    "no_worse": "confirmed no worse than stock, and faster",
    "stock": "stock, which no finalist was shown to beat",
    "no_stock": "the top score within the budget, with no stock model to compare",
    "unconfirmed": "the top score within the budget, not confirmed",
}

STATUSES = {"running": "is still running", "interrupted": "was stopped before its end"}

BaselineCosts = Sequence[tuple[Architecture, Cost]]


@dataclass(frozen=True)
class Study:
    folder: Path
    settings: Settings
    baseline_costs: BaselineCosts  # what was timed before any training; the first is the reference of all later timings
    trials: Sequence[Trial] = ()
    finals: Finals = field(default_factory=Finals)
    user_models: Sequence[UserModel] = ()
    searched_ms: float | None = None  # the budget on disk, where this is a view under a tighter one

    @classmethod
    def open(cls, folder: Path, *, with_trials: bool = True) -> Study:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a study: it has no {MANIFEST}.")
        try:
            manifest = json.loads(read_text(folder / MANIFEST))
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{folder} has study format {manifest['format']}, but this nasyolo reads {FORMAT}. Upgrade it."
                )
            baseline_costs = [
                (architecture_from_dict(architecture), Cost(**cost)) for architecture, cost in manifest["survey"]
            ]
            results = _read_results(folder / DATABASE) if with_trials else {}
            return cls(folder, Settings.from_dict(manifest["settings"]), baseline_costs, **results)
        except (ValueError, KeyError, TypeError, FileNotFoundError, sqlite3.DatabaseError) as error:
            raise InputError(f"{folder}: this study's files are damaged ({error!r}).") from None

    def write_manifest(self) -> None:
        baseline_costs = [(architecture.to_dict(), asdict(cost)) for architecture, cost in self.baseline_costs]
        manifest = {"format": FORMAT, "settings": asdict(self.settings), "survey": baseline_costs}
        write_text(self.folder / MANIFEST, json.dumps(manifest, indent=2))

    @cached_property
    def status(self) -> str:
        if not self.finals.unfinished:
            return "finished"
        return "running" if is_held(self.folder) else "interrupted"

    def in_state(self, *states: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.state in states]

    @cached_property
    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.is_scored]

    @cached_property
    def candidates(self) -> int:
        """What `--trials` counts."""
        return sum(trial.state != "over_budget" and not trial.architecture.is_stock for trial in self.trials)

    def fits(self, cost: Cost) -> bool:
        return self.settings.budget_ms is None or cost.latency_ms <= self.settings.budget_ms

    def score_of(self, training: Trial | Run | UserModel) -> float:
        """The study's metric in one training. A trial's is the one that the search itself saw last."""
        return every_score(training.metrics or {})[self.settings.metric]

    def score(self, trial: Trial) -> float:
        """As it is reported: a confirmed trial's comes from its fresh seeds alone."""
        return self.confirmation.estimate(trial.number).mean if self.is_confirmed(trial) else self.score_of(trial)

    def like_scores(self, trials: Sequence[Trial]) -> dict[int, float]:
        """By number: the search's scores, at a length that all of these trials reached."""
        early = any(trial.state == "stopped" for trial in trials)
        return {t.number: self.score_of(t.screening if early and t.screening else t) for t in trials}

    def row(self, trial: Trial) -> Row:
        """With the trainings that its reported score comes from."""
        return self.confirmation.rows.get(trial.number) or Row.of(trial)

    def is_confirmed(self, trial: Trial) -> bool:
        return trial.number in self.confirmation.rows

    @cached_property
    def confirmation(self) -> Confirmation:
        return Confirmation.of(self.trials, self.finals, self.settings.metric, self.settings.budget_ms or 0)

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
    def compared(self) -> list[Trial]:
        """The trials that went all the way or, in a search cut short before any did, those that were screened."""
        finished = [trial for trial in self.scored if trial.state == "complete" or self.is_confirmed(trial)]
        return finished if any(self.fits(trial.cost) for trial in finished) else self.scored

    @cached_property
    def front(self) -> list[Trial]:
        """Fastest first: the trials within the budget that nothing as fast outscores. Stock wins an exact tie."""
        eligible = [trial for trial in self.compared if self.fits(trial.cost) and not self.is_ablation]
        front: list[Trial] = []
        for trial in sorted(eligible, key=lambda t: (t.cost.latency_ms, -self.score(t), not t.is_stock)):
            if not front or self.score(trial) > self.score(front[-1]):
                front.append(trial)
        return front

    @property
    def best(self) -> Trial | None:
        if confirmed := self.confirmation.best:
            return self.trials[confirmed.number]
        return self.front[-1] if self.front else None

    @property
    def untrained_stock(self) -> list[Architecture]:
        """Those that fit the budget, and so might beat the best."""
        tried = {
            t.architecture.deployed_identity
            for t in (*self.scored, *self.in_state("failed"))
            if t.architecture.is_stock
        }
        return [
            a for a, cost in self.baseline_costs if a.is_stock and self.fits(cost) and a.deployed_identity not in tried
        ]

    @property
    def basis(self) -> str:
        """Why the best trial is best."""
        confirmation = self.confirmation
        if confirmation.best and confirmation.baseline:
            return confirmation.verdict(confirmation.best.number) or "stock"
        no_stock = confirmation.best or (self.baseline and not self.fits(self.baseline.cost))
        return "no_stock" if no_stock else "unconfirmed"

    @cached_property
    def baseline(self) -> Trial | None:
        """The best stock model within the budget or, where none fits, the one trained for reference."""
        if confirmed := self.confirmation.baseline:
            return self.trials[confirmed.number]
        stock = [trial for trial in self.scored if trial.is_stock]
        scores = self.like_scores(stock)
        return max(stock, key=lambda trial: (self.fits(trial.cost), scores[trial.number]), default=None)


def _read_results(database: Path) -> dict[str, Any]:
    # Straight from Optuna's tables: loading its storage layer would take most of a report's time.
    query = (
        "SELECT key, value_json FROM trial_user_attributes UNION ALL SELECT key, value_json FROM study_user_attributes"
    )
    with closing(sqlite3.connect(database.resolve(strict=True), timeout=30)) as connection:
        rows = [(key, json.loads(value)) for key, value in connection.execute(query)]
    records = {value["number"]: value for key, value in rows if key == RECORD}
    records |= {value["number"]: value for key, value in rows if key.startswith(LATER)}
    return {
        "trials": [Trial.from_dict(records[number]) for number in sorted(records)],
        "finals": Finals(
            **{key.replace("unsteadiness", "spread"): value for key, value in dict(rows).get(FINALS, {}).items()}
        ),
        "user_models": [UserModel.from_dict(value) for key, value in rows if key.startswith(YOURS)],
    }
