"""Proposes candidates that the study has not seen: at random at first, then by Optuna's TPE."""

import random
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from nasyolo.space import Architecture, Recipe, Size, Space
from nasyolo.space.choices import Chooser

DIRECTIONS = (StudyDirection.MAXIMIZE, StudyDirection.MINIMIZE)  # mAP, latency
RANDOM_TRIALS = 10
TPE_ATTEMPTS, RANDOM_ATTEMPTS = 20, 2000
# Spaces up to this size are gone through in full before they are called exhausted.
LISTABLE = 50_000


@dataclass(frozen=True)
class Proposal:
    architecture: Architecture
    variant: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)


class Proposer:
    def __init__(self, space: Space, open_forms: Collection[tuple[str, Size]], seed: int) -> None:
        self.space, self.open_forms, self.seed = space, open_forms, seed

    def propose(self, count: int, history: Sequence[FrozenTrial], seen: Collection[Hashable]) -> list[Proposal]:
        """Fewer than `count` only when the space has no more. `seen` holds identities."""
        # Seeded by the length of the history, or a resumed search would draw its first candidates again.
        draws = random.Random(f"{self.seed}/{len(history)}")
        sources = [self._at_random(draws), self._in_order()]
        if sum(trial.state == TrialState.COMPLETE for trial in history) >= RANDOM_TRIALS:
            sources.insert(0, self._by_tpe(history, draws.getrandbits(32), count * TPE_ATTEMPTS))
        fresh: dict[Hashable, Proposal] = {}
        for proposal in (proposal for source in sources for proposal in source):
            architecture = proposal.architecture
            if (architecture.model, architecture.imgsz) in self.open_forms and architecture.identity not in seen:
                fresh.setdefault(architecture.identity, proposal)
                if len(fresh) == count:
                    break
        return list(fresh.values())

    def stock(self, architecture: Architecture) -> Proposal:
        """With the choices that lead to it where the space holds it, so that TPE learns from baselines too."""
        wanted = (architecture.model, architecture.imgsz, architecture.recipe, None, False)
        for variant in self.space.variants:
            proposal = self._choose(_preferring((variant, *wanted)))
            if proposal.architecture == architecture:
                return proposal
        return Proposal(architecture)

    def _choose(self, choose: Chooser) -> Proposal:
        params: dict[str, str] = {}
        distributions: dict[str, BaseDistribution] = {}

        def noting(name: str, options: Sequence[Any]) -> int:
            index, labels = choose(name, options), _labels(options)
            params[name], distributions[name] = labels[index], CategoricalDistribution(labels)
            return index

        variant, architecture = self.space.pick(noting)
        return Proposal(architecture, variant.name, params, distributions)

    def _by_tpe(self, history: Sequence[FrozenTrial], seed: int, attempts: int) -> Iterator[Proposal]:
        # On a copy, so that repeats and sizes that cannot fit leave no trace in the study.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=False)
        copy = optuna.create_study(directions=DIRECTIONS, sampler=sampler)
        copy.add_trials(history)
        for _ in range(attempts):
            yield self._choose(_asking(copy.ask()))

    def _at_random(self, draws: random.Random) -> Iterator[Proposal]:
        """Even draws would fill nearly every site, and spend most trainings far below the budget."""
        for _ in range(RANDOM_ATTEMPTS):
            yield self._choose(_sparse(draws, draws.uniform(0.15, 0.75), self.open_forms))

    def _in_order(self) -> Iterator[Proposal]:
        if self.space.combinations <= LISTABLE:
            yield from (Proposal(architecture, variant.name) for variant, architecture in self.space)


def _labels(options: Sequence[Any]) -> list[str]:
    return [str(each.to_dict() if isinstance(each, Recipe) else each) for each in options]


def _preferring(wanted: Sequence[Any]) -> Chooser:
    return lambda name, options: next((index for index, option in enumerate(options) if option in wanted), 0)


def _asking(trial: optuna.Trial) -> Chooser:
    return lambda name, options: _labels(options).index(trial.suggest_categorical(name, _labels(options)))


def _sparse(draws: random.Random, density: float, open_forms: Collection[tuple[str, Size]]) -> Chooser:
    """Changes about `density` of the sites, and favours the larger of the sizes at which the chosen model fits."""
    chosen: list[Any] = []

    def choose(name: str, options: Sequence[Any]) -> int:
        if isinstance(options[0], Size):
            # The model came before, unless there was only one.
            fitting = {size for model, size in open_forms if model in chosen} or {size for _, size in open_forms}
            weights = [size.pixels**1.5 if size in fitting else 1.0 for size in options]
        else:
            weights = [density / (len(options) - 1) if option else 1 - density for option in options]
        index = draws.choices(range(len(options)), weights)[0]
        chosen.append(options[index])
        return index

    return choose
