"""Replays samplers on a table of trained architectures, where training a candidate is looking up its score.

Columns before `cost` are the choices. Where `run1`, `run2` and so on follow `score`, a sampler sees one of those runs
and is judged by `score`. Each sampler's pick under a limit is the row with the best score that it saw there.
"""

import csv
import json
import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import numpy as np
import optuna
from optuna.trial import TrialState

from nasyolo.search.sampling.front_sampler import Candidate, FrontSampler
from nasyolo.search.sampling.gaussian_process import encode

TRAININGS = (10, 25, 100)
BUDGET_QUANTILE, FLOOR_QUANTILE, LIMITS = 0.4, 0.02, 20
# Optuna may ask for rows that are missing, over the budget or repeated. Those cost it no training, up to this many.
MOST_PROPOSALS = 1000


class Table:
    def __init__(self, path: Path) -> None:
        rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
        columns = list(rows[0])
        self.choices = [{name: row[name] for name in columns[: columns.index("cost")]} for row in rows]
        self.options = {name: sorted({choice[name] for choice in self.choices}) for name in self.choices[0]}
        self.row_of = {tuple(choice.values()): index for index, choice in enumerate(self.choices)}
        self.costs, self.scores = (np.array([float(row[key]) for row in rows]) for key in ("cost", "score"))
        self.runs = [np.array([float(row[key]) for row in rows]) for key in columns[columns.index("score") + 1 :]]
        self.floor, self.budget = np.quantile(self.costs, [FLOOR_QUANTILE, BUDGET_QUANTILE])
        self.within = np.flatnonzero(self.costs <= self.budget).tolist()

    def seen(self, seed: int) -> np.ndarray:
        return self.runs[seed % len(self.runs)] if self.runs else self.scores

    def ask(self, trial: optuna.Trial) -> int | None:
        return self.row_of.get(
            tuple(trial.suggest_categorical(name, options) for name, options in self.options.items())
        )

    def candidate(self, row: int) -> Candidate:
        choice = self.choices[row]
        typed = {name: float(v) if all(map(_is_size, self.options[name])) else v for name, v in choice.items()}
        return Candidate(choice, encode(typed), self.costs[row])

    def regret(self, trained: list[int], seed: int) -> float:
        seen, gaps = self.seen(seed), []
        for limit in np.geomspace(self.floor, self.budget, LIMITS) * (1 + 1e-9):
            pick = max((row for row in trained if self.costs[row] <= limit), key=seen.__getitem__, default=None)
            gaps.append(
                self.scores[self.costs <= limit].max() - (self.scores.min() if pick is None else self.scores[pick])
            )
        return float(np.mean(gaps))


def _is_size(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal() and float(text) > 0


def ours(table: Table, seed: int) -> Iterator[int]:
    sampler = FrontSampler([table.candidate(row) for row in table.within], table.floor, table.budget, seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    for _ in table.within:
        row = table.ask(trial := study.ask())
        study.tell(trial, [table.seen(seed)[row], table.costs[row]])
        yield row


def optunas(table: Table, seed: int) -> Iterator[int]:
    """Its default sampler, with the budget as a constraint."""
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=optuna.samplers.TPESampler(seed=seed))
    trained = set()
    for _ in range(MOST_PROPOSALS):
        if (row := table.ask(trial := study.ask())) is None:
            study.tell(trial, state=TrialState.PRUNED)
            continue
        trial.set_constraint("budget", excess := table.costs[row] - table.budget)
        study.tell(trial, [table.seen(seed)[row] if excess <= 0 else table.scores.min(), table.costs[row]])
        if excess <= 0 and row not in trained:
            trained.add(row)
            yield row


def at_random(table: Table, seed: int) -> Iterator[int]:
    return iter(random.Random(seed).sample(table.within, len(table.within)))


SAMPLERS = {"nasyolo": ours, "optuna": optunas, "random": at_random}


def proposal_seconds(table: Table, trials: int = 200) -> float:
    """For one proposal from a sampler that has only just been given that many finished trials."""
    trained = list(islice(at_random(table, 0), min(trials, len(table.within) - 1)))
    pool = [table.candidate(row) for row in table.within if row not in trained]
    start = time.perf_counter()
    sampler = FrontSampler(pool, table.floor, table.budget, 0, dict(enumerate(map(table.candidate, trained))))
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    study.add_trials(optuna.create_trial(values=[table.scores[row], table.costs[row]]) for row in trained)
    table.ask(study.ask())
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.argument("path", metavar="TABLE.csv", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--seeds", default=8, show_default=True, help="The median over this many is given.")
@click.option("--json", "as_json", is_flag=True)
def main(path: Path, seeds: int, as_json: bool) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    table, regret = Table(path), {}
    for name, sampler in SAMPLERS.items():
        orders = [list(islice(sampler(table, seed), TRAININGS[-1])) for seed in range(seeds)]
        regret[name] = {
            str(count): float(np.median([table.regret(order[:count], seed) for seed, order in enumerate(orders)]))
            for count in TRAININGS
        }
    seconds = proposal_seconds(table)
    if as_json:
        click.echo(json.dumps({"regret": regret, "proposal_seconds": seconds}, indent=2))
        return
    click.echo(f"Regret after {' / '.join(map(str, TRAININGS))} trainings, the median of {seeds} seeds")
    for name, by_mark in regret.items():
        click.echo(f"{name:8} {' / '.join(f'{value:.2f}' for value in by_mark.values())}")
    click.echo(f"One proposal at 200 trials: {seconds:.2f} s")


if __name__ == "__main__":
    main()
