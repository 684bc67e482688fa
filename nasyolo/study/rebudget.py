"""Picks again among a search's trials, under another budget or other latencies."""

from dataclasses import replace
from typing import Any

from nasyolo.study.study import Study
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import shown


def under(study: Study, budget_ms: float) -> Study:
    """For a report alone: the study on disk keeps its budget."""
    if (own := study.settings.budget_ms) is None:
        raise InputError(f"{shown(study.folder)} is an ablation, which has no budget.")
    if budget_ms > own:
        raise InputError(f"{shown(study.folder)} trained nothing over {own:g} ms. For more, run another search.")
    if budget_ms == own:
        return study
    return repicked(study, settings=replace(study.settings, budget_ms=budget_ms), searched_ms=own)


def repicked(study: Study, **changes: Any) -> Study:
    """Its verdicts stand only if those who now lead were in the final. Others may have beaten the finalists."""
    changed = replace(study, **changes)
    if changed.scored and not any(changed.fits(trial.cost) for trial in changed.scored):
        fastest = min(changed.scored, key=lambda trial: trial.cost.latency_ms)
        raise InputError(
            f"No trained model fits {changed.settings.budget_ms:g} ms on {changed.settings.target}. "
            f"The fastest, trial {fastest.number}, takes {fastest.cost.latency_ms:.2f} ms. Raise --budget-ms."
        )
    if _leaders(changed) <= {*study.finals.members, *_leaders(study)} and not changed.untrained_stock:
        return changed
    finals = replace(changed.finals, epochs=0, seeds=(), members=())
    return replace(changed, finals=finals, trials=[replace(trial, finalist=False) for trial in changed.trials])


def _leaders(study: Study) -> set[int]:
    """Within the budget, by the search's own scores: the top stock model and the top candidate."""
    fitting = (trial for trial in study.scored if study.fits(trial.cost))
    ranked = sorted(fitting, key=lambda trial: (trial.state == "complete", study.score_of(trial)))
    return set({trial.is_stock: trial.number for trial in ranked}.values())
