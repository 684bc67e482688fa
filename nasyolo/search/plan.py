"""What a search intends to train. It is fixed before the search starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nasyolo.latency import Cost
from nasyolo.search import SEEDS, SearchOptions
from nasyolo.space import Architecture, Size, Space
from nasyolo.space.counting import count_candidates
from nasyolo.study import Study
from nasyolo.training.inputs import Inputs
from nasyolo.training.length import Lengths

DEFAULT_TRIALS, DEMO_TRIALS = 24, 8
FINALISTS, DEMO_FINALISTS = 3, 2
BASELINES, FEW_BASELINES = 3, 2


@dataclass(frozen=True)
class ConfirmationPlan:
    finalists: int
    baselines: int
    seeds: int
    epochs: int


@dataclass(frozen=True, kw_only=True)
class SearchPlan:
    trials: float  # infinite when only --time ends the search
    space_size: int
    changes_shape: bool
    prunes: bool
    blocks: Sequence[str] = ()  # the kinds of attention
    stock: list[Architecture]  # at the sizes where something fits the budget
    lengths: Lengths
    proxy_epochs: int | None
    seeds: int
    adds_seeds: bool  # spare time goes to more seeds
    confirm_epochs: int | None
    has_own_model: bool = False

    @classmethod
    def of(cls, options: SearchOptions, space: Space, study: Study, inputs: Inputs) -> SearchPlan:
        lengths = inputs.lengths
        usual_trials = math.inf if math.isfinite(options.deadline) else DEMO_TRIALS if lengths.demo else DEFAULT_TRIALS
        # Confirmation runs that the study already has fix the length, unless the user names another.
        earlier_epochs = next((int(run.epochs) for trial in study.trials for run in trial.runs), None)
        sizes = feasible_sizes(study)
        return cls(
            trials=usual_trials if options.trials is None else options.trials,
            space_size=count_candidates(space),
            changes_shape=space.changes_shape,
            prunes=space.prunes,
            blocks=space.block_names,
            stock=[form for form in space.stock_forms() if (form.model, form.imgsz) in sizes],
            lengths=lengths,
            proxy_epochs=options.proxy_epochs,
            seeds=SEEDS if options.confirm is None else options.confirm,
            adds_seeds=options.confirm is None,
            confirm_epochs=options.confirm_epochs or study.finals.epochs or earlier_epochs,
            has_own_model=bool(inputs.own_models),
        )

    @property
    def max_candidates(self) -> float:
        return min(self.trials, self.space_size)

    @property
    def max_finalists(self) -> int:
        return DEMO_FINALISTS if self.lengths.demo else FINALISTS

    @property
    def probes(self) -> int:
        """The number of candidates that train a kind of block from the first step. Short trials have none."""
        has_time = any(self.epochs(form) >= self.lengths.block_epochs(form.recipe) for form in self.stock)
        return int(min(len(self.blocks), self.max_candidates)) * has_time

    def epochs(self, architecture: Architecture) -> int:
        """Return the length of a trial that is promoted to the last rung."""
        return self.proxy_epochs or self.lengths.proxy_epochs(architecture.recipe)

    def confirmations(self) -> list[ConfirmationPlan]:
        """List the ways to confirm, best first: with fewer models, only then shorter, and last with no seeds."""
        proxy, demo = max(map(self.epochs, self.stock)), self.lengths.demo
        full = max(self.lengths.full_epochs(form.recipe) for form in self.stock)
        usual = self.confirm_epochs or (proxy if demo else max(proxy, min(full, 2 * proxy)))
        ways = [
            ConfirmationPlan(self.max_finalists, FEW_BASELINES if demo else BASELINES, self.seeds, usual),
            ConfirmationPlan(2, FEW_BASELINES, self.seeds, usual),
            ConfirmationPlan(1, FEW_BASELINES, self.seeds, usual),
            ConfirmationPlan(2, FEW_BASELINES, self.seeds, self.confirm_epochs or proxy),
            ConfirmationPlan(1, FEW_BASELINES, self.seeds, self.confirm_epochs or proxy),
            ConfirmationPlan(1, FEW_BASELINES, self.seeds, self.confirm_epochs or math.ceil(proxy / 2)),
            ConfirmationPlan(1, FEW_BASELINES, 0, usual),
        ]
        return [replace(way, baselines=1) for way in ways] if self.has_own_model else ways


def feasible_sizes(study: Study) -> set[tuple[str, Size]]:
    """Return the models and input sizes at which the first timings found something within the budget."""
    return {(form.model, form.imgsz) for form, cost in study.baseline_costs if study.fits(cost)}


def parent_of(study: Study, architecture: Architecture) -> Architecture:
    """Return the stock model with the same recipe and activation, at the largest size that fits, or its smallest."""
    timed = [form.imgsz for form, _ in study.baseline_costs if form.model == architecture.model]
    sizes = [size for model, size in feasible_sizes(study) if model == architecture.model]
    largest = max(sizes, key=lambda size: (size.pixels, size), default=min(timed, key=math.prod))
    return replace(architecture.stock(), imgsz=largest, activation=architecture.activation, precision=None)


def stock_cost(study: Study, architecture: Architecture) -> Cost:
    """Return the cost of the same stock model at the same size, or else of the reference model."""
    wanted = architecture.model, architecture.imgsz
    matches = {form.precision: cost for form, cost in study.baseline_costs[::-1] if (form.model, form.imgsz) == wanted}
    return matches.get(architecture.precision) or next(iter(matches.values()), study.reference_cost)
