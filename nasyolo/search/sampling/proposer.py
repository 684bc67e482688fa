"""Proposes candidates that the study has not seen."""

import random
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice

import optuna
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from nasyolo.families.shape import STOCK
from nasyolo.search.ledger import DIRECTIONS
from nasyolo.search.sampling.choosers import Proposal, asking, draw, near, sparse
from nasyolo.search.sampling.features import features
from nasyolo.search.sampling.front_sampler import Candidate, FrontSampler
from nasyolo.search.sampling.latency_model import predict_latencies
from nasyolo.space import Size, Space
from nasyolo.study import Study

OPTUNAS = {"tpe": TPESampler, "gp": GPSampler, "random": RandomSampler}
OPTUNA_ATTEMPTS = 20
# The pool that our sampler chooses from: drawn at random, and near the best trials.
DRAWN, NEIGHBOURS, LEADERS = 1200, 400, 4
# Spaces up to this size are gone through in full before they are called exhausted.
LISTABLE = 50_000
# The front is improved from this share of the budget up.
FLOOR_SHARE = 0.5
# A candidate that is predicted to miss the budget by this many deviations is left out of the pool.
HOPELESS = 2.5


class Proposer:
    def __init__(self, space: Space, open_forms: Collection[tuple[str, Size]], sampler: str) -> None:
        self.space, self.open_forms, self.sampler = space, open_forms, sampler
        self._sizes = (
            {form.imgsz for form in space.stock_forms()} if space.changes_shape else {s for _, s in open_forms}
        )

    def propose(self, count: int, study: Study, history: Sequence[FrozenTrial]) -> list[Proposal]:
        """Fewer than `count` only when the space has no more that could fit."""
        # Seeded by the length of the history, or a resumed search would draw its first candidates again.
        draws = random.Random(f"{study.settings.seed}/{len(history)}")
        if self.sampler in OPTUNAS:
            sampler = OPTUNAS[self.sampler](seed=draws.getrandbits(32))
            asked = self._asked(_copy_of(_with_failures_as_worst(history), sampler), count * OPTUNA_ATTEMPTS)
            return list(islice(self._new(study, chain(asked, self._drawn(draws), self._listed())), count))
        surveyed = (Proposal(each) for each, _ in study.baseline_costs if not each.is_stock)
        new = list(self._new(study, chain(self._drawn(draws), self._neighbours(draws, study, history), surveyed)))
        if len(new) < count:
            new = list(self._new(study, chain(new, self._listed())))
        if not new:
            return []
        pool = _hopeful(study, new, count)
        budget = study.settings.budget_ms or 0
        earlier = {
            t.number: Candidate({}, features(t.architecture), t.cost.latency_ms, failed=t.state == "failed")
            for t in study.trials
        }
        ours = FrontSampler([each for _, each in pool], FLOOR_SHARE * budget, budget, draws.getrandbits(32), earlier)
        copy = _copy_of(history, ours)
        return [pool[ours.places[copy.ask().number]][0] for _ in range(min(count, len(pool)))]

    def _new(self, study: Study, proposals: Iterable[Proposal]) -> Iterator[Proposal]:
        """Blocks only add time, so the stock shape gets none at a size where it misses the budget as it is."""
        seen: set[Hashable] = {trial.architecture.identity for trial in study.trials}
        for proposal in proposals:
            each = proposal.architecture
            is_open = each.shape != STOCK or (each.model, each.imgsz) in self.open_forms
            if is_open and (identity := each.identity) not in seen:
                seen.add(identity)
                yield proposal

    def _asked(self, copy: optuna.Study, attempts: int) -> Iterator[Proposal]:
        return (draw(self.space, asking(copy.ask())) for _ in range(attempts))

    def _drawn(self, draws: random.Random) -> Iterator[Proposal]:
        count = min(DRAWN, 4 * self.space.combinations)
        return (draw(self.space, sparse(draws, self._sizes)) for _ in range(count))

    def _neighbours(self, draws: random.Random, study: Study, history: Sequence[FrozenTrial]) -> Iterator[Proposal]:
        scored = (history[trial.number] for trial in study.scored if study.fits(trial.cost))
        leaders = sorted((each for each in scored if each.params and each.values), key=lambda each: -each.values[0])
        for _ in range(min(NEIGHBOURS, self.space.combinations) if leaders else 0):
            yield draw(self.space, near(draws, draws.choice(leaders[:LEADERS]).params, sparse(draws, self._sizes)))

    def _listed(self) -> Iterator[Proposal]:
        if self.space.combinations <= LISTABLE:
            yield from (Proposal(architecture, variant.name) for variant, architecture in self.space)


def _hopeful(study: Study, proposals: Sequence[Proposal], least: int) -> list[tuple[Proposal, Candidate]]:
    """Those that may fit the budget, or failing that the fastest: only a timing rules a candidate out."""
    timed = (*study.baseline_costs, *((trial.architecture, trial.cost) for trial in study.trials))
    latencies, doubts = predict_latencies(
        ((each, cost.latency_ms) for each, cost in timed), [proposal.architecture for proposal in proposals]
    )
    hopes = latencies / (1 + doubts) ** HOPELESS
    limit = max(study.settings.budget_ms or 0, sorted(hopes)[:least][-1])
    return [
        (proposal, Candidate(proposal.params, features(proposal.architecture), latency, doubt))
        for proposal, latency, doubt, hope in zip(proposals, latencies, doubts, hopes, strict=True)
        if hope <= limit
    ]


def _with_failures_as_worst(history: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Optuna's samplers pass over failed trials."""
    if not (values := [trial.values for trial in history if trial.values]):
        return list(history)
    worst = [min(score for score, _ in values), max(latency for _, latency in values)]
    return [
        create_trial(params=trial.params, distributions=trial.distributions, values=worst)
        if trial.state == TrialState.FAIL
        else trial
        for trial in history
    ]


def _copy_of(history: Sequence[FrozenTrial], sampler: BaseSampler) -> optuna.Study:
    """Asked in place of the study, so that proposals which come to nothing leave no trace."""
    copy = optuna.create_study(directions=DIRECTIONS, sampler=sampler)
    copy.add_trials(history)
    return copy
