"""The end of a search: the finalists are timed again, and trained on fresh seeds."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

from nasyolo.search.choosing import choose
from nasyolo.search.ledger import Ledger
from nasyolo.search.legs import name_of
from nasyolo.search.search_plan import ConfirmationPlan, SearchPlan
from nasyolo.search.task import Task
from nasyolo.study import Trial
from nasyolo.study.confirmation import LEAST_SEEDS
from nasyolo.study.records import Run


class Finalists:
    def __init__(self, plan: SearchPlan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger

    def settle(self, confirming: ConfirmationPlan, time_left: Callable[[], float]) -> None:
        """Names the finalists. One that misses the budget on its second timing gives way to the next.

        One with fresh seeds stays a finalist, so that searching on never hides how many were compared.
        """
        # Those of the last timing. All that the report compares must be in one.
        is_whole = all(model.cost.latency_noise is not None for model in self.ledger.study.user_models)
        timed = {trial.number for trial in self._named()} if is_whole or time_left() <= 0 else set()
        while True:
            chosen = {t.number for t in choose(self.ledger.study, confirming.finalists, confirming.baselines)}
            if chosen <= timed or time_left() <= 0:
                break
            timed |= chosen
            self._time_again([trial for trial in self.ledger.study.trials if trial.runs or trial.number in timed])
        for trial in self.ledger.study.trials:
            if trial.finalist != (finalist := bool(trial.runs) or trial.number in chosen & timed):
                self.ledger.update(trial.number, finalist=finalist)

    def missing_runs(self, confirming: ConfirmationPlan) -> list[Task]:
        """Seed by seed, so that a confirmation cut short still has its pairs. A failed run is tried again."""
        finalists, finals = self._named(), self.ledger.study.finals
        if len(finalists) < 2 or not confirming.seeds:
            return []
        self._publish(confirming)
        # A newcomer gets as many as the others have.
        last = max(
            [self.plan.inputs.seed + confirming.seeds, *(finals.seeds if finals.epochs == confirming.epochs else ())]
        )
        return [
            Task(
                key=(trial.number, seed),
                name=f"{name_of(trial)}, fresh seed {seed}",
                architecture=trial.architecture,
                cost=trial.cost,
                epochs=confirming.epochs,
                seed=seed,
                record=partial(self._record, trial.number, confirming),
            )
            for seed in range(self.plan.inputs.seed + 1, last + 1)
            for trial in sorted(finalists, key=lambda trial: -trial.cost.latency_ms)
            if not any(run.metrics and (run.seed, run.epochs) == (seed, confirming.epochs) for run in trial.runs)
        ]

    def seed_seconds(self) -> list[float]:
        """What one more seed would take of each confirmed model, going by its runs so far."""
        rows = self.ledger.study.confirmation.rows.values()
        return [statistics.median(run.seconds for run in row.trials) for row in rows]

    def _publish(self, confirming: ConfirmationPlan) -> None:
        """Lets the runs count, once all finalists have ended enough seeds to replace what counted before."""
        finalists, before = self._named(), self.ledger.study.finals
        sound = {t.number: {r.seed: not r.error for r in t.runs if r.epochs == confirming.epochs} for t in finalists}
        ended = list(
            takewhile(lambda seed: all(seed in own for own in sound.values()), count(self.plan.inputs.seed + 1))
        )
        needed = len(before.seeds) if before.epochs == confirming.epochs else min(len(before.seeds), confirming.seeds)
        # Judging a model by the seeds on which it did not fail flatters it. Only stock gets that favour.
        stock = [
            t.number for t in finalists if t.architecture.is_stock and sum(sound[t.number].values()) >= LEAST_SEEDS
        ]
        seeds = [seed for seed in ended if all(sound[number][seed] for number in stock)]
        members = [n for n, own in sound.items() if n in stock or all(own[seed] for seed in ended)]
        if len(seeds) >= max(LEAST_SEEDS, needed) and members:
            self.ledger.update_finals(epochs=confirming.epochs, seeds=seeds, members=members)

    def _named(self) -> list[Trial]:
        study = self.ledger.study
        return [trial for trial in study.trials if trial.finalist and study.fits(trial.cost)]

    def _time_again(self, trials: list[Trial]) -> None:
        """Together with the user's own models."""
        user_models = self.ledger.study.user_models
        together = [*(trial.architecture for trial in trials), *(model.architecture for model in user_models)]
        costs, timing = self.plan.meter.measure_again(together, self.plan.reference)
        for model, timed in zip(user_models, costs[len(trials) :], strict=True):
            self.ledger.set_yours(replace(model, cost=replace(timed, latency_noise=timed.latency_noise or 0.0)))
        graphs = {
            trial.architecture.deployed_identity: replace(
                cost, around_ms=self.plan.meter.around_ms(trial.architecture, self.plan.inputs.typical)
            )
            for trial, cost in zip(trials, costs, strict=False)
        }
        for trial in self.ledger.study.trials:
            if cost := graphs.get(trial.architecture.deployed_identity):
                self.ledger.update(trial.number, cost=cost, first_ms=trial.first_ms or trial.cost.latency_ms)
        self.ledger.update_finals(spread=timing.spread, drift=timing.drift)

    def _record(self, number: int, confirming: ConfirmationPlan, run: Run) -> None:
        runs = {(each.seed, each.epochs): each for each in (*self.ledger.study.trials[number].runs, run)}
        self.ledger.update(number, runs=tuple(runs.values()))
        self._publish(confirming)
