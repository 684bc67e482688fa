"""An ablation: every row of a space, on the same seeds, at full length."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from nasyolo.executors.local import Machines
from nasyolo.search import AblationOptions
from nasyolo.search.plan import Plan, span
from nasyolo.search.runner import Runner
from nasyolo.search.sampling.choosers import Proposal
from nasyolo.search.task import Task
from nasyolo.space import Architecture, Space, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.space.words import headline
from nasyolo.study import Trial
from nasyolo.study.study import BaselineCosts
from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.observer import Observer, duration

MOST_ROWS = 256


class AblationPlan(Plan):
    options: AblationOptions

    def __init__(self, options: AblationOptions, machines: Machines, observer: Observer) -> None:
        space = read_space(options.space)
        _baseline(
            space, _rows(space, str(options.space)), options.baseline
        )  # a typo should not have to wait for the data
        super().__init__(options, space, machines, observer)

    @property
    def seeds(self) -> range:
        return range(self.inputs.seed, self.inputs.seed + self.options.seeds)

    @cached_property
    def rows(self) -> list[Proposal]:
        return _rows(self.space, str(self.options.space))

    @property
    def baseline(self) -> int:
        return _baseline(self.space, self.rows, self.options.baseline)

    def time_baselines(self) -> BaselineCosts:
        architectures = [row.architecture for row in self.rows]
        self.meter.calibrate(architectures[:1])
        return list(zip(architectures, self.meter.measure(architectures, architectures[0]), strict=True))

    def epochs(self, architecture: Architecture) -> int:
        return self.inputs.full_epochs(architecture.recipe)

    @property
    def most_trainings(self) -> int:
        return len(self.rows) * len(self.seeds)

    def describe(self) -> dict[str, str]:
        done = {(trial.architecture, trial.seed) for trial in self.study.in_state("complete")}
        to_do = [
            self.expected_seconds(cost, self.epochs(each))
            for each, cost in self.study.baseline_costs
            for seed in self.seeds
            if (each, seed) not in done
        ]
        epochs = span(self.epochs(row.architecture) for row in self.rows)
        return super().describe() | {
            "Space": f"{self.options.space}, {len(self.rows)} rows; row {self.study.settings.baseline} is the baseline",
            "Timing on": str(self.study.settings.target),
            "Length": f"{len(self.seeds)} seeds for each row, {epochs} epochs each",
            "Time": f"about {duration(self.phase_seconds(to_do))}",
        }


class Ablation(Runner):
    plan: AblationPlan

    def run(self) -> None:
        # A failed run is tried again, or a passing fault would leave a hole in the table for good.
        planned = {(trial.architecture, trial.seed) for trial in self.ledger.study.trials if trial.state != "failed"}
        # Seed by seed, so that an ablation cut short still compares its rows in pairs.
        for seed in self.plan.seeds:
            for row, (_, cost) in zip(self.plan.rows, self.ledger.study.baseline_costs, strict=True):
                if (row.architecture, seed) not in planned:
                    self.ledger.add(row, cost, to_train=True, seed=seed)
        pending = [trial for trial in self.ledger.study.in_state("pending") if trial.seed in self.plan.seeds]
        self.train([self._task(trial) for trial in pending], "training")

    def _task(self, trial: Trial) -> Task:
        row = [row.architecture for row in self.plan.rows].index(trial.architecture)
        return Task(
            key=trial.number,
            name=f"row {row}, seed {trial.seed}: {trial.variant or headline(trial.architecture)}",
            architecture=trial.architecture,
            cost=trial.cost,
            epochs=self.plan.epochs(trial.architecture),
            seed=trial.seed,
            record=lambda run: self.ledger.update(
                trial.number, state="failed" if run.error else "complete", **vars(run)
            ),
        )

    def tally(self) -> str:
        study = self.ledger.study
        return f"{len(study.trials) - len(study.in_state('pending'))}/{len(study.trials)} trainings done"


def _rows(space: Space, source: str) -> list[Proposal]:
    if (count := count_candidates(space)) > MOST_ROWS:
        raise InputError(
            f"{source} has {count:,} candidates, and an ablation trains at most {MOST_ROWS} rows. "
            "Narrow it with `tied` or `variants`, or use `nasyolo search`."
        )
    rows: dict[Hashable, Proposal] = {}
    for variant in space.variants:
        # Its candidates may all have rows already, and then it must still show in them.
        own = {each.identity: each for each in space.candidates_of(variant)}
        if own.keys() <= rows.keys():
            rows |= {key: replace(rows[key], variant=f"{rows[key].variant} = {variant.name}") for key in own}
        rows |= {key: Proposal(each, variant.name) for key, each in own.items() if key not in rows}
    return list(rows.values())


def _baseline(space: Space, rows: list[Proposal], given: str | None) -> int:
    """A variant's first row, a row by its number, or by default the first stock row."""
    if given is None:
        stock = (row.architecture.is_stock and not space.is_tuned(row.architecture.recipe) for row in rows)
        return next((number for number, is_stock in enumerate(stock) if is_stock), 0)
    names = [variant.name for variant in space.variants]
    if given in names:
        own = {each.identity for each in space.candidates_of(space.variants[names.index(given)])}
        named = [number for number, row in enumerate(rows) if row.architecture.identity in own]
        return next((number for number in named if rows[number].variant == given), named[0])
    if given.isdecimal() and int(given) < len(rows):
        return int(given)
    variants = f", or a variant. {suggest(given, dict.fromkeys(filter(None, names)))}" if any(names) else "."
    raise InputError(f"--baseline {given}: expected a row from 0 to {len(rows) - 1}{variants}")
