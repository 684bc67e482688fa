"""Draws from a space, and notes each draw's choices as Optuna's parameters."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from nasyolo.families.shape import STOCK
from nasyolo.space import Architecture, Recipe, Size, Space
from nasyolo.space.choices import Chooser


@dataclass(frozen=True)
class Proposal:
    architecture: Architecture
    variant: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    labels: dict[str, Sequence[str]] = field(default_factory=dict)  # of each parameter's options

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return {name: CategoricalDistribution(own) for name, own in self.labels.items()}


def draw(space: Space, choose: Chooser) -> Proposal:
    params: dict[str, str] = {}
    labels: dict[str, Sequence[str]] = {}

    def noting(name: str, options: Sequence[Any]) -> int:
        index, labels[name] = choose(name, options), _labels(name, options)
        params[name] = labels[name][index]
        return index

    variant, architecture = space.pick(noting)
    return Proposal(architecture, variant.name, params, labels)


def as_stock(space: Space, architecture: Architecture) -> Proposal:
    """With the choices that lead to it where the space holds it, so that Optuna's samplers learn from baselines."""
    wanted = (architecture.model, architecture.imgsz, architecture.recipe, STOCK.levels, 1.0, None, False)
    for variant in space.variants:
        proposal = draw(space, _preferring((variant, *wanted)))
        if proposal.architecture == architecture:
            return proposal
    return Proposal(architecture)


def asking(trial: optuna.Trial) -> Chooser:
    return lambda name, options: _labels(name, options).index(trial.suggest_categorical(name, _labels(name, options)))


def sparse(draws: random.Random, sizes: Collection[Size]) -> Chooser:
    """Even draws would fill nearly every site. This fills a share that is itself drawn, and keeps to those sizes."""
    density = draws.uniform(0.05, 0.75)

    def choose(name: str, options: Sequence[Any]) -> int:
        if isinstance(options[0], Size):
            weights = [1 if size in sizes else 1e-6 for size in options]
        else:
            filling = sum(map(bool, options))
            weights = [density / filling if option else 1 - density for option in options]
        return draws.choices(range(len(options)), weights)[0]

    return choose


def near(draws: random.Random, params: Mapping[str, Any], otherwise: Chooser) -> Chooser:
    """Those choices, with about two of them drawn anew."""

    def choose(name: str, options: Sequence[Any]) -> int:
        labels = _labels(name, options)
        is_kept = params.get(name) in labels and draws.random() * len(params) > 2
        return labels.index(params[name]) if is_kept else otherwise(name, options)

    return choose


@cache
def _labels(name: str, options: Sequence[Any]) -> tuple[str, ...]:
    """The name is in the cache's key, because options of different kinds may compare equal, as 1.0 and True do."""
    return tuple(str(each.to_dict() if isinstance(each, Recipe) else each) for each in options)


def _preferring(wanted: Sequence[Any]) -> Chooser:
    def is_wanted(option: Any) -> bool:
        return any(type(option) is type(each) and option == each for each in wanted)

    return lambda name, options: next((index for index, option in enumerate(options) if is_wanted(option)), 0)
