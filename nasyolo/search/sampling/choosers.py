"""Ways to make a space's choices. A chooser takes a decision's name and options, and returns the index of one."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import optuna

from nasyolo.families.shape import STOCK
from nasyolo.space import Architecture, Recipe, Size, Space
from nasyolo.space.choices import Chooser, Variant


@dataclass(frozen=True)
class Proposal:
    architecture: Architecture
    variant: str | None = None
    params: dict[str, str] = field(default_factory=dict)  # the label of the chosen option, by decision
    from_start: bool = False  # it trains without the parent


def sample(space: Space, choose: Chooser) -> Proposal:
    params: dict[str, str] = {}

    def choose_and_record(name: str, options: Sequence[Any]) -> int:
        index = choose(name, options)
        params[name] = _labels(name, options)[index]
        return index

    variant, architecture = space.pick(choose_and_record)
    return Proposal(architecture, variant.name, params)


def options_behind(space: Space, params: Mapping[str, str]) -> dict[str, Sequence[str]]:
    """Return the labels of all options for each decision in `params`."""
    found: dict[str, Sequence[str]] = {}

    def replay(name: str, options: Sequence[Any]) -> int:
        if params.get(name) not in (labels := _labels(name, options)):
            return 0
        found[name] = labels
        return labels.index(params[name])

    space.pick(replay)
    return found


def stock_proposal(space: Space, architecture: Architecture) -> Proposal:
    """Find the choices that lead to a stock model, if the space has it, so that Optuna's samplers learn from it."""
    proposals = (sample(space, nearest_to_stock(variant, architecture)) for variant in space.variants)
    return next((found for found in proposals if found.architecture == architecture), Proposal(architecture))


def from_optuna(trial: optuna.Trial) -> Chooser:
    return lambda name, options: _labels(name, options).index(trial.suggest_categorical(name, _labels(name, options)))


def sparse(rng: random.Random, sizes: Collection[Size]) -> Chooser:
    """Choose at random among those sizes, filling a random share of the sites. Uniform choices would fill most."""
    density = rng.uniform(0.05, 0.75)

    def choose(name: str, options: Sequence[Any]) -> int:
        if isinstance(options[0], Size):
            weights = [1 if size in sizes else 1e-6 for size in options]
        else:
            filling = sum(map(bool, options))
            weights = [density / filling if option else 1 - density for option in options]
        return rng.choices(range(len(options)), weights)[0]

    return choose


def mutate(rng: random.Random, params: Mapping[str, Any], otherwise: Chooser) -> Chooser:
    """Repeat the choices in `params`, with about two of them made again."""

    def choose(name: str, options: Sequence[Any]) -> int:
        labels = _labels(name, options)
        is_kept = params.get(name) in labels and rng.random() * len(params) > 2
        return labels.index(params[name]) if is_kept else otherwise(name, options)

    return choose


@cache
def _labels(name: str, options: Sequence[Any]) -> tuple[str, ...]:
    """The name is in the cache's key, because options of different kinds may compare equal, as 1.0 and True do."""
    return tuple(str(option.to_dict() if isinstance(option, Recipe) else option) for option in options)


def nearest_to_stock(variant: Variant, form: Architecture) -> Chooser:
    """Choose this variant, and the stock form's option wherever there is one."""
    wanted = variant, form.model, form.imgsz, form.recipe, STOCK.levels, 1.0, None, False, ()

    def is_wanted(name: str, option: Any) -> bool:
        key = name.rpartition("/")[2]
        values = [getattr(form, key)] if key in ("prune", "activation", "precision") else wanted
        return any(type(option) is type(value) and option == value for value in values)

    return lambda name, options: next((index for index, option in enumerate(options) if is_wanted(name, option)), 0)
