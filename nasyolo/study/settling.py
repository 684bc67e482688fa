"""Tells whether a study's trainings could have shown another answer, and what more would settle it."""

from dataclasses import dataclass
from statistics import fmean

from nasyolo.study.records import Run, Trial
from nasyolo.study.study import Study
from nasyolo.utils.grouping import grouped


@dataclass(frozen=True)
class Unsettled:
    epochs: int | None  # of a confirmation that would settle the ranking, if the present one does not
    rising: list[int]  # the finalists that are on course to pass the best
    untried: list[str]  # the kinds of attention that have not trained for long enough
    seconds: float  # that one worker needs for what is missing


def unsettled(study: Study) -> Unsettled | None:
    """Return what leaves a confirmed answer in doubt, or None if nothing does."""
    confirmation, lengths, trained = study.confirmation, study.lengths, study.finals.epochs
    if not (lengths and confirmation.paired and (stock := confirmation.baseline)):
        return None
    recipe = stock.architecture.recipe
    full = lengths.full_epochs(recipe)
    rising = _rising(study) if trained < full else []
    epochs = max(lengths.settled_epochs(recipe), min(full, 2 * trained) if rising else 0)
    untried = _untried_blocks(study, stock.architecture.model) if study.basis != "better" else []
    # An earlier release could miss a block, and could favour a network that it pruned from the user's model.
    is_outdated = study.is_outdated and (study.basis == "stock" or bool(study.user_models))
    if epochs <= trained and not untried and not is_outdated:
        return None
    every_run = sum(run.seconds for row in confirmation.rows.values() for run in row.trials)
    probes = len(untried) * lengths.block_epochs(recipe) * fmean(run.seconds for run in stock.trials)
    seconds = (every_run * epochs * (epochs > trained) + probes) / trained
    return Unsettled(epochs if epochs > trained else None, rising, untried, seconds)


def _rising(study: Study) -> list[int]:
    """Find finalists that gained clearly on the best since the last shorter training, and would pass it next.

    Choosing finalists by their search score flatters that score, so luck seldom looks like a rise.
    """
    paired, best = study.confirmation.paired, study.best
    assert paired and best
    found, best_before = [], _shorter_scores(study, best)
    for trial in (study.trials[row.number] for row in study.confirmation.within_budget):
        before = _shorter_scores(study, trial)
        if epochs := max(before.keys() & best_before.keys(), default=0):
            now = study.score(trial) - study.score(best)
            rise = now - (before[epochs] - best_before[epochs])
            # The earlier difference may be from one seed, which is noisier than the mean of several.
            noise = (paired.interval(trial.number)[1] - paired.difference(trial.number)) * (1 + paired.seeds) ** 0.5
            found += [trial.number] * (rise > noise and now + rise > 0)
    return found


def _shorter_scores(study: Study, trial: Trial) -> dict[float, float]:
    """Return the trial's mean score at each length below that of the confirmation."""
    runs: list[Trial | Run] = [trial, *trial.runs]
    scores = grouped((run.epochs, study.score_of(run)) for run in runs if run.metrics)
    return {epochs: fmean(values) for epochs, values in scores.items() if epochs < study.finals.epochs}


def _untried_blocks(study: Study, model: str) -> list[str]:
    """A kind of block that always failed or missed the budget cannot win, and so leaves no doubt."""
    untried = []
    for name in study.settings.blocks:
        trials = [trial for trial in study.trials if name in trial.architecture.block_names]
        trials = [trial for trial in trials if trial.architecture.model == model] or trials
        is_ruled_out = bool(trials) and all(trial.state in ("over_budget", "failed") for trial in trials)
        untried += [name] * (not is_ruled_out and not any(map(study.could_show_blocks, trials)))
    return untried
