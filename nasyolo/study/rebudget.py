"""Chooses the best trial again, for another budget or other latencies."""

from dataclasses import replace
from pathlib import Path

from nasyolo.latency import Cost
from nasyolo.space import Architecture
from nasyolo.study.exports import write_architectures
from nasyolo.study.storage import save_as
from nasyolo.study.study import BaselineCosts, Study
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import display_path


def with_budget(study: Study, budget_ms: float) -> Study:
    """Return a view of the study under a tighter budget. The stored study does not change."""
    if (searched_ms := study.settings.budget_ms) is None:
        raise InputError(f"{display_path(study.folder)} is an ablation, which has no budget.")
    if budget_ms > searched_ms:
        raise InputError(
            f"{display_path(study.folder)} trained nothing over {searched_ms:g} ms. For more, run another search."
        )
    if budget_ms == searched_ms:
        return study
    return rerank(replace(study, settings=study.settings.with_budget(budget_ms), searched_ms=searched_ms), study)


def rerank(changed: Study, study: Study) -> Study:
    """Return the changed study. Its verdicts are dropped unless the trials that now lead were finalists before."""
    if changed.scored and not changed.fitting:
        fastest = min(changed.scored, key=lambda trial: trial.cost.latency_ms)
        raise InputError(
            f"No trained model fits {changed.budget_ms:g} ms on {changed.settings.timed_on}. "
            f"The fastest, trial {fastest.number}, takes {fastest.cost.latency_ms:.2f} ms. Raise --budget-ms."
        )
    if _leaders(changed) <= {*study.finals.members, *_leaders(study)} and not changed.untrained_stock:
        return changed
    trials = [replace(trial, finalist=False) for trial in changed.trials]
    return replace(changed, trials=trials).with_finals(epochs=0, seeds=(), members=())


def reference_first(baseline_costs: BaselineCosts, budget: float) -> list[tuple[Architecture, Cost]]:
    """Sort so that the slowest stock model within the budget comes first, or else the fastest one."""

    def place(pair: tuple[Architecture, Cost]) -> tuple[bool, bool, float]:
        return not pair[0].is_stock, pair[1].latency_ms > budget, abs(pair[1].latency_ms - budget)

    return sorted(baseline_costs, key=place)


def save_reranked(study: Study, folder: Path) -> Study:
    """Save a study whose budget or latencies have changed as a new study, which a search can resume."""
    # A search takes the sizes that it may use from the baseline costs, so one of them must fit.
    costs = reference_first(study.baseline_costs, study.budget_ms)
    if not any(study.fits(cost) for _, cost in costs):
        fastest = min(study.scored, key=lambda trial: trial.cost.latency_ms)
        costs.append((fastest.architecture, fastest.cost))
    for trial in study.in_state("pending", "over_budget"):
        study = study.with_trial(trial.number, state="pending" if study.fits(trial.cost) else "over_budget")
    copy = save_as(replace(study, baseline_costs=costs), folder)
    write_architectures(copy)
    return copy


def _leaders(study: Study) -> set[int]:
    """Return the top stock model and the top candidate within the budget, by the search's own scores."""
    ranked = sorted(study.fitting, key=lambda trial: (trial.state == "complete", study.score_of(trial)))
    return set({trial.is_stock: trial.number for trial in ranked}.values())
