"""Proposes candidates that the study has not seen."""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import optuna
from optuna.samplers import GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from nasyolo.search.optuna_trials import DIRECTIONS, to_optuna
from nasyolo.search.plan import feasible_sizes
from nasyolo.search.sampling.choosers import Proposal, from_optuna, mutate, sample, sparse, stock_proposal
from nasyolo.search.sampling.features import features
from nasyolo.search.sampling.front_sampler import Candidate, FrontSampler
from nasyolo.search.sampling.latency_model import predict_latencies
from nasyolo.search.sampling.probes import blocks_from_start, missing_probes
from nasyolo.space import Size, Space
from nasyolo.space.architecture import FIT
from nasyolo.study import Study
from nasyolo.utils.grouping import grouped

OPTUNA_SAMPLERS = {"tpe": TPESampler, "gp": GPSampler, "random": RandomSampler}
OPTUNA_ATTEMPTS = 20
# The pool that our sampler chooses from: random candidates, and mutations of the leading trials.
RANDOM_POOL, MUTATIONS, LEADERS = 1200, 400, 4
# A space up to this size is listed in full before it is called exhausted.
MAX_LISTED = 50_000
# The front is improved from this share of the budget up.
FLOOR_SHARE = 0.5
# A candidate that is predicted to miss the budget by this many deviations is left out of the pool.
HOPELESS = 2.5
# `fit` is tried last on networks of which it would keep less than this share of the latency.
MIN_FITTED_SHARE = 1 / 3
OPENING_RUNS = 3
# The first run on a user's model keeps at least this share of the latency. Below it, a smaller input loses less.
MIN_OPENING_SHARE = 0.45


def propose(count: int, study: Study, space: Space, sampler: str) -> list[Proposal]:
    """Return `count` new candidates, or fewer if the space has no more that could fit the budget."""
    kinds = blocks_from_start(study)
    return [
        replace(proposal, from_start=True) if kinds & proposal.architecture.block_names else proposal
        for proposal in _propose(count, study, space, sampler)
    ]


def _propose(count: int, study: Study, space: Space, sampler: str) -> list[Proposal]:
    if sampler not in OPTUNA_SAMPLERS and (openings := _openings(study, space)):
        return _most_promising(min(count, len(openings)), study, openings, study.settings.seed + len(study.trials))
    # Shapes give most of the gain, so where there are any, the opening is theirs.
    if (study.scored or not space.changes_shape) and (probes := missing_probes(study, space)):
        return probes[:count]
    # Seeded by the number of trials, or a resumed search would sample its first candidates again.
    rng, sizes = random.Random(f"{study.settings.seed}/{len(study.trials)}"), _usable_sizes(study, space)
    at_random = (sample(space, sparse(rng, sizes)) for _ in range(min(RANDOM_POOL, 4 * space.combinations)))
    listed = (Proposal(form, variant.name) for variant, form in (space if space.combinations <= MAX_LISTED else ()))
    if sampler in OPTUNA_SAMPLERS:
        scratch = optuna.create_study(directions=DIRECTIONS, sampler=OPTUNA_SAMPLERS[sampler](seed=rng.getrandbits(32)))
        scratch.add_trials(_with_failures_as_worst([to_optuna(study, trial, space) for trial in study.trials]))
        asked = (sample(space, from_optuna(scratch.ask())) for _ in range(count * OPTUNA_ATTEMPTS))
        return list(islice(_unseen(study, chain(asked, at_random, listed)), count))
    timed = (Proposal(form) for form, _ in study.baseline_costs if not (form.is_stock or form.is_pruned))
    new = list(_unseen(study, chain(_plain_pruning(space), at_random, _mutations(study, space, rng, sizes), timed)))
    if len(new) < count:
        new = list(_unseen(study, chain(new, listed)))
    return _most_promising(min(count, len(new)), study, new, rng.getrandbits(32)) if new else []


def _openings(study: Study, space: Space) -> list[Proposal]:
    """With pretrained weights, start by pruning the plain stock models, which keeps the most of what they know."""
    runs = {trial.architecture.unpruned() for trial in study.trials if trial.prune and trial.state != "over_budget"}
    if not study.settings.weights or len(runs) >= OPENING_RUNS:
        return []
    plain = list(_unseen(study, _in_fastest_precision(study, list(_plain_pruning(space)))))
    if not runs and (gentlest := _least_changed(study, plain)):
        return [gentlest]
    return [p for p, candidate in _may_fit(study, plain, 1) if candidate.cost <= study.budget_ms] if plain else []


def _least_changed(study: Study, proposals: Sequence[Proposal]) -> Proposal | None:
    """Return the user's model at the largest input that pruning can afford. It teaches best near its own size."""
    own = study.yours and study.yours.architecture
    alike = [
        p for p in proposals if own and p.architecture.model == own.model and not p.architecture.changes_activation
    ]
    if not alike:
        return None
    latencies, _ = _predicted(study, alike)
    affordable = [p for p, ms in zip(alike, latencies, strict=True) if MIN_OPENING_SHARE * ms <= study.budget_ms]
    return max(affordable, key=lambda proposal: proposal.architecture.imgsz.pixels, default=None)


def _predicted(study: Study, proposals: Sequence[Proposal]) -> tuple[np.ndarray, np.ndarray]:
    timed = ((form, cost.latency_ms) for form, cost in study.costs)
    return predict_latencies(timed, [proposal.architecture for proposal in proposals])


def _in_fastest_precision(study: Study, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Of proposals that differ only in precision, keep the fastest. A lower precision costs less than more pruning."""
    if not proposals:
        return []
    latencies, _ = _predicted(study, proposals)
    alike = grouped((replace(p.architecture, precision=None), index) for index, p in enumerate(proposals))
    return [proposals[min(indices, key=latencies.__getitem__)] for indices in alike.values()]


def _most_promising(count: int, study: Study, proposals: Sequence[Proposal], seed: int) -> list[Proposal]:
    pool, budget = _may_fit(study, proposals, count), study.budget_ms
    earlier = {
        t.number: Candidate({}, features(t.architecture, t.prune), study.expected_ms(t), failed=t.state == "failed")
        for t in study.trials
    }
    sampler = FrontSampler([candidate for _, candidate in pool], FLOOR_SHARE * budget, budget, seed, earlier)
    scratch = optuna.create_study(directions=DIRECTIONS, sampler=sampler)
    scratch.add_trials(to_optuna(study, trial) for trial in study.trials)
    return [pool[sampler.indices[scratch.ask().number]][0] for _ in range(count)]


def _usable_sizes(study: Study, space: Space) -> set[Size]:
    if space.changes_shape or space.changes_activation:
        return {form.imgsz for form in space.stock_forms()}
    return {size for _, size in feasible_sizes(study)}


def _unseen(study: Study, proposals: Iterable[Proposal]) -> Iterator[Proposal]:
    """Skip repeats. Also skip the stock shape at sizes where it is too slow, since blocks only add time."""
    seen: set[Hashable] = {trial.architecture.identity for trial in study.trials}
    seen |= {replace(t.architecture.unpruned(), prune=t.prune).identity for t in study.trials if t.prune}
    feasible = feasible_sizes(study)
    for proposal in proposals:
        form = proposal.architecture
        may_fit = not form.has_stock_shape or form.changes_activation or (form.model, form.imgsz) in feasible
        if may_fit and not study.is_outclassed(form) and (identity := form.identity) not in seen:
            seen.add(identity)
            yield proposal


def _plain_pruning(space: Space) -> Iterator[Proposal]:
    """Yield each stock model as a pruned candidate, if the space has that. Few random candidates have no block."""
    forms = dict.fromkeys(
        replace(form, prune=prune, activation=activation)
        for variant in space.variants
        for prune in filter(None, variant.prunes)
        for form in variant.stock_forms()
        for activation in variant.activations_of(form.model)
    )
    proposals = (stock_proposal(space, form) for form in forms)
    return (proposal for proposal in proposals if proposal.params)


def _mutations(study: Study, space: Space, rng: random.Random, sizes: set[Size]) -> Iterator[Proposal]:
    scored = (trial for trial in study.fitting if trial.params)
    leaders = sorted(scored, key=lambda trial: -study.first_scores[trial.number])[:LEADERS]
    for _ in range(min(MUTATIONS, space.combinations) if leaders else 0):
        yield sample(space, mutate(rng, rng.choice(leaders).params, sparse(rng, sizes)))


def _may_fit(study: Study, proposals: Sequence[Proposal], least: int) -> list[tuple[Proposal, Candidate]]:
    """Keep those that may fit the budget, or else the fastest. Only a real timing rules a candidate out."""
    latencies, deviations = _predicted(study, proposals)
    is_fit, shares = np.array([p.architecture.prune == FIT for p in proposals]), study.budget_ms / latencies
    # A pruning run is costly. It is best spent on a network that is too slow as it is, while there is one.
    is_put_off = is_fit & (shares >= 1) & ((is_fit & (shares >= MIN_FITTED_SHARE) & (shares < 1)).sum() >= least)
    for index, proposal in enumerate(proposals):
        if prune := proposal.architecture.prune:
            limit = study.limit_ms(prune, latencies[index])
            # `fit` meets the budget whatever the prediction, but a network that must lose too much is taken last.
            latencies[index] = max(limit, MIN_FITTED_SHARE * latencies[index]) if prune == FIT else limit
            deviations[index] *= prune != FIT
    lower_bounds = np.where(is_put_off, np.inf, latencies / (1 + deviations) ** HOPELESS)
    limit = max(study.budget_ms, sorted(lower_bounds)[:least][-1])
    return [
        (
            proposal,
            Candidate(
                proposal.params, features(proposal.architecture, proposal.architecture.prune), latency, deviation
            ),
        )
        for proposal, latency, deviation, bound in zip(proposals, latencies, deviations, lower_bounds, strict=True)
        if bound <= limit
    ]


def _with_failures_as_worst(history: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Optuna's samplers ignore failed trials, so give those the worst values seen."""
    if not (values := [trial.values for trial in history if trial.values]):
        return list(history)
    worst = [min(score for score, _ in values), max(latency for _, latency in values)]
    return [
        create_trial(params=trial.params, distributions=trial.distributions, values=worst)
        if trial.state == TrialState.FAIL
        else trial
        for trial in history
    ]
