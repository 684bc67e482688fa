"""The plan of a search."""

import math
import time
from functools import cached_property

from nasyolo.observer import Observer, duration
from nasyolo.search import SearchOptions
from nasyolo.search.plan import Plan, span
from nasyolo.search.survey import take_survey
from nasyolo.space import Architecture, Size, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.study import Settings
from nasyolo.study.metric import title
from nasyolo.study.study import Survey
from nasyolo.training import length

DEFAULT_TRIALS, DEMO_TRIALS = 24, 8
# Proposing, exporting and timing, for each candidate that is trained.
SCREENING_SECONDS = 3


class SearchPlan(Plan):
    options: SearchOptions

    def __init__(self, options: SearchOptions, observer: Observer) -> None:
        space = read_space(options.space)
        super().__init__(options, space, observer, budget_ms=options.budget_ms, proxy_epochs=options.proxy_epochs)

    def take_survey(self, settings: Settings) -> Survey:
        return take_survey(self.space, self.meter, self.options.budget_ms)

    def epochs(self, architecture: Architecture) -> int:
        recipe = self.inputs.full_recipe(architecture.recipe)
        return self.options.proxy_epochs or length.proxy_epochs(recipe, self.inputs.images, demo=self.inputs.demo)

    @cached_property
    def open_forms(self) -> set[tuple[str, Size]]:
        """The models and sizes at which something fits the budget. Blocks only add to the time, so no other can."""
        return {(each.model, each.imgsz) for each, cost in self.study.survey if self.study.fits(cost)}

    @property
    def trials(self) -> float:
        if self.options.trials is None and self.options.deadline is not None:
            return math.inf
        return self.options.trials or (DEMO_TRIALS if self.inputs.demo else DEFAULT_TRIALS)

    @property
    def most_trainings(self) -> float:
        return self.trials + 1

    def describe(self) -> dict[str, str]:
        forms, settings = self.space.stock_forms(), self.study.settings
        sizes = "; ".join(
            f"{model} at {', '.join(str(size) for size in sorted(own, key=lambda size: size.pixels))} px"
            for model in self.space.models
            if (own := [size for each, size in self.open_forms if each == model])
        )
        wanted = "as many candidates as time allows" if math.isinf(self.trials) else f"{self.trials} candidates"
        full = span(self.inputs.full_epochs(form.recipe) for form in forms)
        return super().describe() | {
            "Space": f"{self.options.space}, {count_candidates(self.space):,} candidates",
            "Goal": f"the highest {title(settings.metric)}",
            "Budget": f"{settings.budget_ms:g} ms on {settings.target}",
            "Within it": sizes,
            "Length": f"{wanted} and stock, {span(map(self.epochs, forms))} epochs each; `train` then runs {full}",
            "Time": self._time_estimate(),
        }

    def _time_estimate(self) -> str:
        finished = [trial.architecture.is_stock for trial in self.study.trials if trial.state in ("complete", "failed")]
        candidates = max(0, min(self.trials, count_candidates(self.space)) - finished.count(False))
        open_stock = sum((form.model, form.imgsz) in self.open_forms for form in self.space.stock_forms())
        baselines = max(0, min(open_stock - finished.count(True), candidates + len(self.space.models) * (not finished)))
        seconds = self.seconds_for(candidates + baselines) + candidates * SCREENING_SECONDS
        if self.options.deadline is not None and seconds > (left := self.options.deadline - time.monotonic()):
            return f"{duration(max(0, left))} left of --time; one training takes about {duration(self.typical_seconds)}"
        return f"about {duration(seconds)}"
