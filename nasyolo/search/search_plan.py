"""The plan of a search."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

from nasyolo.executors.local import Machines
from nasyolo.inference.metrics import title
from nasyolo.latency import Cost
from nasyolo.models.weights import models_held
from nasyolo.search import SearchOptions
from nasyolo.search.baselines import time_baselines
from nasyolo.search.choosing import choose
from nasyolo.search.plan import Plan, span
from nasyolo.search.prefetch import most_in_flight
from nasyolo.search.rungs import PROMOTED_SHARE, RESHAPED_CREDIT, Rungs
from nasyolo.space import Architecture, Size, Space, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.study import Study
from nasyolo.study.study import BaselineCosts
from nasyolo.training import length
from nasyolo.utils.observer import Observer, duration

DEFAULT_TRIALS, DEMO_TRIALS = 24, 8
FINALISTS, DEMO_FINALISTS = 3, 2
BASELINES, FEW_BASELINES = 3, 2
# Proposing, exporting and timing, for each candidate that is trained or timed again.
TIMING_SECONDS = 2
# Of a finalist and the reference beside it, when it is timed again.
RETIMING_CALLS = 330
# Of the time that the shortest search would leave: what confirmation takes at most, and if it must.
CONFIRMING_SHARE, UTMOST_SHARE = 0.6, 0.85


@dataclass(frozen=True)
class ConfirmationPlan:
    finalists: int
    baselines: int
    seeds: int
    epochs: int


class SearchPlan(Plan):
    options: SearchOptions

    def __init__(self, options: SearchOptions, machines: Machines, observer: Observer) -> None:
        space = read_space(options.space)
        super().__init__(
            options,
            space,
            machines,
            observer,
            budget_ms=options.budget_ms,
            proxy_epochs=options.proxy_epochs,
            proxy_images=options.proxy_images,
        )

    def usable(self, space: Space, observer: Observer) -> Space:
        """All models must start alike, so the user's files decide which are searched."""
        if len(space.models) == 1 or not (held := models_held(self.options.training.weights, space.models)):
            return space
        if (limited := space.limited_to(held)).models != space.models:
            observer.notice(f"Only {' and '.join(limited.models)} is searched, since --weights holds no other model.")
        return limited

    def time_baselines(self) -> BaselineCosts:
        return time_baselines(self.space, self.meter, self.options.budget_ms)

    def epochs(self, architecture: Architecture) -> int:
        recipe = self.inputs.full_recipe(architecture.recipe)
        return self.options.proxy_epochs or length.proxy_epochs(recipe, self.inputs.images, demo=self.inputs.demo)

    @cached_property
    def open_forms(self) -> set[tuple[str, Size]]:
        """The models and sizes at which the survey found something to fit the budget."""
        return {(each.model, each.imgsz) for each, cost in self.study.baseline_costs if self.study.fits(cost)}

    @cached_property
    def open_stock(self) -> list[Architecture]:
        return [form for form in self.space.stock_forms() if (form.model, form.imgsz) in self.open_forms]

    def parent_of(self, architecture: Architecture) -> Architecture:
        """The stock model with the same recipe, at the largest size that fits or else at its smallest."""
        smallest = min(
            (each.imgsz for each, _ in self.study.baseline_costs if each.model == architecture.model), key=math.prod
        )
        sizes = [size for model, size in self.open_forms if model == architecture.model] or [smallest]
        return replace(architecture.stock(), imgsz=max(sizes, key=lambda size: (size.pixels, size)))

    def stock_cost(self, architecture: Architecture) -> Cost:
        form = architecture.model, architecture.imgsz
        return next(
            (cost for each, cost in self.study.baseline_costs if (each.model, each.imgsz) == form), self.typical_cost
        )

    @property
    def trials(self) -> float:
        if self.options.trials is None and self.options.deadline is not None:
            return math.inf
        usual = DEMO_TRIALS if self.inputs.demo else DEFAULT_TRIALS
        return usual if self.options.trials is None else self.options.trials

    @property
    def most_trainings(self) -> float:
        return max(self.trials + len(self.open_stock), 2 * self.options.seeds)

    @property
    def most_finalists(self) -> int:
        return DEMO_FINALISTS if self.inputs.demo else FINALISTS

    @cached_property
    def confirming(self) -> ConfirmationPlan:
        """As planned. The trainings' real pace may later allow more of it, or less."""
        if self.options.deadline is None:
            return self.confirming_within(math.inf)
        least_search = 0 if self.study.best else sum(self.leg_seconds(self.typical_cost)) + self.candidate_seconds
        left = self.options.deadline - time.monotonic() - least_search
        usual = self.confirming_within(CONFIRMING_SHARE * left)
        return usual if usual.seeds else self.confirming_within(UTMOST_SHARE * left)

    def confirming_within(self, seconds: float, study: Study | None = None) -> ConfirmationPlan:
        """As much of it as fits: first with fewer models, then shorter, and at last with no seeds."""
        proxy, demo, seeds = max(map(self.epochs, self.open_stock)), self.inputs.demo, self.options.seeds
        full = max(self.inputs.full_epochs(form.recipe) for form in self.open_stock)
        usual = self._fixed_epochs or length.confirm_epochs(proxy, full, demo=demo)
        forms = (
            ConfirmationPlan(self.most_finalists, FEW_BASELINES if demo else BASELINES, seeds, usual),
            ConfirmationPlan(2, FEW_BASELINES, seeds, usual),
            ConfirmationPlan(2, FEW_BASELINES, seeds, self._fixed_epochs or proxy),
            ConfirmationPlan(1, FEW_BASELINES, seeds, self._fixed_epochs or proxy),
            ConfirmationPlan(1, FEW_BASELINES, seeds, self._fixed_epochs or math.ceil(proxy / 2)),
        )
        fitting = (form for form in forms if self.confirming_seconds(form, study) < seconds)
        return next(fitting, ConfirmationPlan(1, FEW_BASELINES, 0, usual))

    def confirming_seconds(self, confirming: ConfirmationPlan, study: Study | None = None) -> float:
        """Of the finalists that this study would name or, before there is one, of typical ones."""
        models = min(confirming.finalists, self.most_candidates) + min(confirming.baselines, len(self.open_stock))
        chosen = choose(study, confirming.finalists, confirming.baselines) if study else []
        costs = [trial.cost for trial in chosen] or [self.typical_cost] * int(models)
        trainings = [self.expected_seconds(cost, confirming.epochs) for cost in costs] * confirming.seeds
        timed = [*costs, *(model.cost for model in (study or self.study).user_models)]
        return self.phase_seconds(trainings) + sum(TIMING_SECONDS + RETIMING_CALLS * c.latency_ms / 1000 for c in timed)

    def leg_seconds(self, cost: Cost) -> tuple[float, float, float]:
        """For a parent, a screening and a finishing."""
        ladder, epochs = Rungs(), self.epochs(self.open_stock[0])
        shares = ladder.inherited, ladder.screened + ladder.decay, 1 - ladder.inherited - ladder.screened
        parent, screening, finishing = (self.expected_seconds(cost, share * epochs) for share in shares)
        return parent, screening, finishing

    @property
    def candidate_seconds(self) -> float:
        """Of the clock, on average, for one more candidate."""
        finishing = self.leg_seconds(self.typical_cost)[2]
        return TIMING_SECONDS + (self.screening_seconds + PROMOTED_SHARE * finishing) / self.machines.count

    @property
    def screening_seconds(self) -> float:
        parent, screening, _ = self.leg_seconds(self.typical_cost)
        # Most shapes train part of the parent's share themselves, and those with P2 all of it.
        return screening + parent * (1 - RESHAPED_CREDIT / 2) * self.space.changes_shape

    def describe(self) -> dict[str, str]:
        forms, settings = self.space.stock_forms(), self.study.settings
        sizes = "; ".join(
            f"{model} at {', '.join(str(size) for size in sorted(own, key=lambda size: size.pixels))} px"
            for model in self.space.models
            if (own := [size for each, size in self.open_forms if each == model])
        )
        wanted = (
            "as many candidates as time allows" if math.isinf(self.trials) else f"{self.most_candidates} candidates"
        )
        ladder, epochs = Rungs(), span(map(self.epochs, forms))
        return super().describe() | {
            "Space": f"{self.options.space}, {self._in_the_space:,} candidates",
            "Goal": f"the highest {title(settings.metric)}, with the {self.options.sampler} sampler",
            "Budget": f"{settings.budget_ms:g} ms on {settings.target}",
            "Within it": (sizes if self.study.fits(self.typical_cost) else "no stock model")
            + "; other shapes at any size that fits" * self.space.changes_shape,
            "Trials": f"{wanted} and stock, up to {epochs} epochs: {ladder.inherited:.0%} of them in a shared parent, "
            f"{ladder.screened + ladder.decay:.0%} for each, and the rest for stock and the promising third"
            + "; another shape repeats half or all of the parent's"
            * self.space.changes_shape,
            "Confirming": self._confirming_in_words(),
            "Then": f"`train` runs {span(self.inputs.full_epochs(form.recipe) for form in forms)} epochs",
            "Time": self._time_estimate(),
        }

    @cached_property
    def _fixed_epochs(self) -> int | None:
        """Fresh seeds that the study already has fix the length, unless the user names another."""
        begun = (int(run.epochs) for trial in self.study.trials for run in trial.runs)
        return self.options.confirm_epochs or self.study.finals.epochs or next(begun, None)

    @cached_property
    def _in_the_space(self) -> int:
        return count_candidates(self.space)

    @property
    def most_candidates(self) -> float:
        return min(self.trials, self._in_the_space)

    def _confirming_in_words(self) -> str:
        confirming = self.confirming
        if not confirming.seeds:
            return f"none{', for which --time is too short' * bool(self.options.seeds)}: the best may be seed noise"
        return (
            f"up to {confirming.finalists} finalists and {confirming.baselines} stock, on {confirming.seeds} fresh "
            f"seeds of {confirming.epochs} epochs; about {duration(self.confirming_seconds(confirming))}"
        )

    def _time_estimate(self) -> str:
        tried = self.study.in_state("stopped", "complete", "failed")
        candidates = max(0, self.most_candidates - sum(not trial.architecture.is_stock for trial in tried))
        abreast = min(self.machines.count, most_in_flight(self.trials))
        rounds = math.ceil(candidates / abreast)
        seconds = candidates * TIMING_SECONDS + rounds * self.phase_seconds([self.screening_seconds] * int(abreast))
        if not tried:
            parents = {self.parent_of(form) for form in self.open_stock}
            seconds += self.phase_seconds([self.leg_seconds(self.stock_cost(each))[0] for each in parents])
        stock = [form for form in self.open_stock if all(trial.architecture != form for trial in tried)]
        promoted = [self.leg_seconds(self.typical_cost)[2]] * math.ceil(PROMOTED_SHARE * candidates)
        seconds += self.phase_seconds([sum(self.leg_seconds(self.stock_cost(form))[1:]) for form in stock] + promoted)
        confirming = self.confirming
        finals = self.study.finals
        done = len(finals.seeds) if finals.epochs == confirming.epochs and not candidates else 0
        seconds += self.confirming_seconds(replace(confirming, seeds=max(0, confirming.seeds - done)))
        if self.options.deadline is not None and seconds > (left := self.options.deadline - time.monotonic()):
            return f"{duration(max(0, left))} left of --time; a first score takes about {duration(self.first_seconds)}"
        return f"about {duration(seconds)}"

    @property
    def first_seconds(self) -> float:
        return sum(self.leg_seconds(self.typical_cost)[:2])
