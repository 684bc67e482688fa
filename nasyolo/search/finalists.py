"""The end of a search: who is timed again and trained on fresh seeds."""

from functools import partial

from nasyolo.search.ledger import Ledger
from nasyolo.search.legs import name_of
from nasyolo.search.runner import Task
from nasyolo.search.search_plan import SearchPlan
from nasyolo.study import Study, Trial
from nasyolo.study.confirmation import MARGIN, is_faster
from nasyolo.study.records import Run

# How far below stock a faster candidate may have scored on one seed, and still prove no worse.
FAST_SLACK = 2 * MARGIN


def choose(study: Study, finalists: int, baselines: int) -> list[Trial]:
    """Stock first. By the search's own scores, never the fresh seeds', so that those stay free of the choice."""
    fitting = [trial for trial in study.in_state("stopped", "complete") if study.fits(trial.cost)]
    ranked = sorted(fitting, key=lambda trial: (trial.state != "complete", -study.score_of(trial)))
    stock = [trial for trial in ranked if trial.architecture.is_stock]
    candidates = [trial for trial in ranked if not trial.architecture.is_stock]
    if stock:
        leader = stock[0]
        # A short training may favour one model over another, so another's best goes before a second size.
        rival = [trial for trial in stock if trial.architecture.model != leader.architecture.model][:1]
        stock = [leader, *rival, *(trial for trial in stock[1:] if trial not in rival)]
        quick = (
            trial
            for trial in candidates
            if trial.state == leader.state
            and is_faster(trial.cost.latency_ms, leader.cost.latency_ms)
            and study.score_of(trial) > study.score_of(leader) - FAST_SLACK
        )
        if finalists > 1 and (fastest := min(quick, key=lambda trial: trial.cost.latency_ms, default=None)):
            candidates.insert(min(finalists - 1, candidates.index(fastest)), candidates.pop(candidates.index(fastest)))
    return stock[:baselines] + candidates[:finalists]


class Finalists:
    def __init__(self, plan: SearchPlan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger

    def settle(self) -> None:
        """Names the finalists. One that misses the budget on its second timing gives way to the next."""
        confirming, timed = self.plan.confirming, {trial.number for trial in self._named()}
        while True:
            chosen = choose(self.ledger.study, confirming.finalists, confirming.baselines)
            if all(trial.number in timed for trial in chosen):
                break
            timed |= {trial.number for trial in chosen}
            self._time_again([trial for trial in self.ledger.study.trials if trial.finalist or trial in chosen])
        for trial in chosen:
            if not trial.finalist:
                self.ledger.update(trial.number, finalist=True)

    def missing_runs(self) -> list[Task]:
        """Seed by seed, so that a confirmation cut short still has its pairs. A failed run is tried again."""
        finalists, confirming = self._named(), self.plan.confirming
        if len(finalists) < 2 and not any(trial.runs for trial in finalists):
            return []
        if confirming.seeds and confirming.epochs != self.ledger.study.finals.epochs:
            self.ledger.update_finals(epochs=confirming.epochs)
        return [
            Task(
                name=f"{name_of(trial)}, fresh seed {seed}",
                architecture=trial.architecture,
                cost=trial.cost,
                epochs=confirming.epochs,
                seed=seed,
                record=partial(self._record, trial.number),
            )
            for seed in range(self.plan.inputs.seed + 1, self.plan.inputs.seed + 1 + confirming.seeds)
            for trial in sorted(finalists, key=lambda trial: -trial.cost.latency_ms)
            if not any(run.metrics and (run.seed, run.epochs) == (seed, confirming.epochs) for run in trial.runs)
        ]

    def _named(self) -> list[Trial]:
        study = self.ledger.study
        return [trial for trial in study.trials if trial.finalist and study.fits(trial.cost)]

    def _time_again(self, trials: list[Trial]) -> None:
        costs, timing = self.plan.meter.measure_again([trial.architecture for trial in trials], self.plan.reference)
        graphs = {trial.architecture.deployed_identity: cost for trial, cost in zip(trials, costs, strict=True)}
        for trial in self.ledger.study.trials:
            if cost := graphs.get(trial.architecture.deployed_identity):
                self.ledger.update(trial.number, cost=cost, first_ms=trial.first_ms or trial.cost.latency_ms)
        self.ledger.update_finals(unsteadiness=timing.unsteadiness, drift=timing.drift)

    def _record(self, number: int, run: Run) -> None:
        others = [
            old for old in self.ledger.study.trials[number].runs if (old.seed, old.epochs) != (run.seed, run.epochs)
        ]
        self.ledger.update(number, runs=(*others, run))
