"""Which trials go to the final. By the search's own scores, so that the fresh seeds stay free of the choice."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from nasyolo.study import Study, Trial
from nasyolo.study.confirmation import MARGIN

# How far below the leading stock model one seed may put a faster candidate that is no worse, or the true best stock.
FAST_SLACK, STOCK_SLACK = 2 * MARGIN, 3.0
# With room for this many stock models, one that no finalist is built on is confirmed too.
ROOM_FOR_A_RIVAL = 3
LEAST_FINALISTS = 2


def choose(study: Study, finalists: int, baselines: int) -> list[Trial]:
    fitting = [trial for trial in study.scored if study.fits(trial.cost)]
    ranked = sorted(fitting, key=lambda trial: (trial.state != "complete", -study.score_of(trial)))
    candidates = _distinct([trial for trial in ranked if not trial.architecture.is_stock])
    scores = study.like_scores([trial for trial in fitting if trial.architecture.is_stock])
    stock = _distinct([study.trials[number] for number in sorted(scores, key=lambda number: -scores[number])])
    if not stock:
        return candidates[:finalists]
    leader, chosen = stock[0], list[Trial]()
    # A variant's recipe may lead, and is then judged against the best stock model like any other change.
    named = _distinct([leader, next((trial for trial in stock if trial.is_stock), leader)])
    queue = _with_a_fast_one(study, candidates, leader, finalists)
    # Without its own stock form beside it, a finalist could take the credit for its size or its recipe.
    # Only to fill the places do those forms exceed their number.
    for most, places in ((baselines, finalists), (len(stock), min(finalists, LEAST_FINALISTS))):
        for trial in queue:
            twins = [t for t in stock if t not in named and _training(t) == _training(trial, as_stock=True)]
            if len(chosen) < places and trial not in chosen and len(named + twins) <= most:
                chosen.append(trial)
                named += twins
    if len(named) < baselines >= ROOM_FOR_A_RIVAL:
        # A short training may favour one model over another by any amount.
        rivals = [t for t in stock if all(t.architecture.model != other.architecture.model for other in named)]
        near = [t for t in stock if t not in named and scores[t.number] > scores[leader.number] - STOCK_SLACK]
        named += (rivals or near)[:1]
    return named + chosen


def _with_a_fast_one(study: Study, candidates: list[Trial], leader: Trial, places: int) -> list[Trial]:
    """The last place goes to the fastest that may prove no worse than stock."""
    quick = (
        trial
        for trial in candidates
        if trial.state == leader.state
        and trial.cost.is_faster_than(leader.cost)
        and study.score_of(trial) > study.score_of(leader) - FAST_SLACK
    )
    fastest = min(quick, key=lambda trial: trial.cost.latency_ms, default=None)
    ahead = candidates[: max(1, places - 1)]
    return _distinct([*ahead, *filter(None, [fastest]), *candidates])


def _training(trial: Trial, *, as_stock: bool = False) -> Hashable:
    """All finalists train for one length, so those that differ in `epochs` alone would give the very same runs."""
    architecture = trial.architecture.stock() if as_stock else trial.architecture
    return replace(architecture, recipe=replace(architecture.recipe, epochs=None)).identity


def _distinct(trials: Sequence[Trial]) -> list[Trial]:
    first: dict[Hashable, Trial] = {}
    for trial in trials:
        first.setdefault(_training(trial), trial)
    return list(first.values())
