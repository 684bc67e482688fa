"""Tells whether a study's trainings could have shown another answer, and what more would settle it."""

from dataclasses import dataclass
from statistics import fmean

from nasyolo.study.study import Study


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
    untried = _untried_blocks(study) if study.basis == "stock" else []
    if epochs <= trained and not untried:
        return None
    every_run = sum(run.seconds for row in confirmation.rows.values() for run in row.trials)
    probes = len(untried) * lengths.block_epochs(recipe) * fmean(run.seconds for run in stock.trials)
    seconds = (every_run * epochs * (epochs > trained) + probes) / trained
    return Unsettled(epochs if epochs > trained else None, rising, untried, seconds)


def _rising(study: Study) -> list[int]:
    """Find finalists that gained clearly on the best between the search and confirmation, and would pass it next.

    Choosing finalists by their search score flatters that score, so luck seldom looks like a rise.
    """
    paired, best = study.confirmation.paired, study.best
    assert paired and best
    found = []
    for trial in (study.trials[row.number] for row in study.confirmation.within_budget):
        if trial is not best and trial.state == best.state and trial.epochs < study.finals.epochs:
            now = study.score(trial) - study.score(best)
            rise = now - (study.score_of(trial) - study.score_of(best))
            # The search's difference is from one seed, which is noisier than the mean of several.
            noise = (paired.interval(trial.number)[1] - paired.difference(trial.number)) * (1 + paired.seeds) ** 0.5
            found += [trial.number] * (rise > noise and now + rise > 0)
    return found


def _untried_blocks(study: Study) -> list[str]:
    """A kind of block that always failed or missed the budget cannot win, and so leaves no doubt."""
    tried = {name for t in study.trials if study.could_show_blocks(t) for name in t.architecture.block_names}
    for name in study.settings.blocks:
        states = {t.state for t in study.trials if name in t.architecture.block_names}
        tried |= {name} if states and states <= {"over_budget", "failed"} else set()
    return [name for name in study.settings.blocks if name not in tried]
