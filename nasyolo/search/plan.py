"""Everything that is settled before a search trains or writes anything."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import psutil
import torch

from nasyolo.cost import Cost
from nasyolo.cost.meter import Meter
from nasyolo.cost.runtimes import runtime_for
from nasyolo.files import file_digest, shown
from nasyolo.hardware import choose_device, device_name, usable_cores
from nasyolo.observer import Observer, duration
from nasyolo.search import SearchOptions
from nasyolo.search.survey import take_survey
from nasyolo.space import Architecture, Size, Space, read_space
from nasyolo.space.counting import count_candidates
from nasyolo.study import Settings, Study, Target
from nasyolo.study.locate import folder_for
from nasyolo.study.study import MANIFEST
from nasyolo.training import length
from nasyolo.training.inputs import Inputs
from nasyolo.training.probe import seconds_per_step

DEFAULT_TRIALS, DEMO_TRIALS = 24, 8
MOST_WORKERS = 16
# A CPU worker's memory: a fixed part, and a part for each GFLOP in a batch.
WORKER_BYTES, BYTES_PER_GFLOP = 1.2e9, 5e7
# Proposing, exporting and timing, for each candidate that is trained.
SCREENING_SECONDS = 3


@dataclass(frozen=True)
class Plan:
    options: SearchOptions
    space: Space
    inputs: Inputs
    meter: Meter
    study: Study  # as it stands before this run; it may not be on disk yet

    @classmethod
    def make(cls, options: SearchOptions, observer: Observer) -> "Plan":
        space = read_space(options.space)
        inputs = Inputs.resolve(options.training, space.models, observer)
        timed_on = (
            choose_device(options.latency_device, "--latency-device") if options.latency_device else inputs.device
        )
        meter = Meter(runtime_for(timed_on), len(inputs.dataset.classes))
        settings = _settings(options, inputs, meter)
        folder = folder_for(options.study, f"{options.space.stem}-{inputs.data_name}", space, settings)
        inputs.dataset.refuse_writing_in(folder, "--study")
        if (folder / MANIFEST).exists():
            study = replace(Study.open(folder), settings=settings)
        else:
            observer.notice("Timing the stock models.")
            study = Study(folder, settings, take_survey(space, meter, settings))
        meter.remember([*study.survey, *((trial.architecture, trial.cost) for trial in study.trials)])
        return cls(options, space, inputs, meter, study)

    @property
    def reference(self) -> Architecture:
        return self.study.survey[0][0]

    @cached_property
    def open_forms(self) -> dict[tuple[str, Size], Cost]:
        """The models and sizes at which something fits the budget. Blocks only add to the time, so no other can."""
        return {(each.model, each.imgsz): cost for each, cost in self.study.survey if self.study.fits(cost)}

    @property
    def trials(self) -> float:
        if self.options.trials is None and self.options.deadline is not None:
            return math.inf
        return self.options.trials or (DEMO_TRIALS if self.inputs.demo else DEFAULT_TRIALS)

    @cached_property
    def workers(self) -> int:
        """On a CPU, several single-threaded trainings get through more than one that uses every core."""
        if self.options.workers or self.inputs.device.type != "cpu":
            return self.options.workers or 1
        batch = max(self.inputs.full_recipe(form.recipe).batch for form in self.space.stock_forms())
        each = WORKER_BYTES + BYTES_PER_GFLOP * batch * max(cost.gflops for cost in self.open_forms.values())
        most = min(usable_cores(), MOST_WORKERS, self.trials + 1, psutil.virtual_memory().available // each)
        return max(1, int(most))

    @property
    def threads(self) -> int:
        return max(1, usable_cores() // self.workers)

    def proxy_epochs(self, architecture: Architecture) -> int:
        recipe = self.inputs.full_recipe(architecture.recipe)
        return self.options.proxy_epochs or length.proxy_epochs(recipe, self.inputs.images, demo=self.inputs.demo)

    def expected_seconds(self, architecture: Architecture, cost: Cost) -> float:
        """For one proxy training, taking its time to grow as its latency does."""
        images = self.proxy_epochs(architecture) * self.inputs.images
        return images * self._seconds_per_image * cost.latency_ms / self.study.survey[0][1].latency_ms

    @cached_property
    def typical_seconds(self) -> float:
        return self.expected_seconds(self._probed, self.study.survey[0][1])

    @cached_property
    def _probed(self) -> Architecture:
        return replace(self.reference, recipe=self.space.first().recipe)

    @cached_property
    def _seconds_per_image(self) -> float:
        batch = length.batch_size(self.inputs.full_recipe(self._probed.recipe), self.inputs.images)
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            return seconds_per_step(self._probed, len(self.inputs.dataset.classes), batch, self.inputs.device) / batch
        finally:
            torch.set_num_threads(threads)

    def describe(self) -> dict[str, str]:
        study, forms = self.study, self.space.stock_forms()
        finished = [trial for trial in study.trials if trial.state in ("complete", "failed")]
        sizes = "; ".join(
            f"{model} at {', '.join(str(size) for size in sorted(own, key=lambda size: size.pixels))} px"
            for model in self.space.models
            if (own := [size for each, size in self.open_forms if each == model])
        )
        shortest, longest = (pick(map(self.proxy_epochs, forms)) for pick in (min, max))
        epochs = f"{shortest}" if shortest == longest else f"{shortest} to {longest}"
        wanted = "as many candidates as time allows" if math.isinf(self.trials) else f"{self.trials} candidates"
        full = self.inputs.full_recipe(self._probed.recipe).epochs
        rows = self.inputs.describe()
        rows["Training on"] += f", {self.workers} worker{'s' * (self.workers > 1)}"
        return rows | {
            "Space": f"{self.options.space}, {count_candidates(self.space):,} candidates",
            "Budget": f"{study.settings.budget_ms:g} ms on {study.settings.target}",
            "Within it": sizes,
            "Length": f"{wanted} and their stock baselines, {epochs} epochs each; `train` then runs {full}",
            "Study": shown(study.folder) + (f", resuming after {len(finished)} trainings" if study.trials else ""),
            "Time": self._time_estimate(sum(not t.architecture.is_stock for t in finished), len(finished)),
        }

    def _time_estimate(self, candidates_done: int, trainings_done: int) -> str:
        candidates = max(0, min(self.trials, count_candidates(self.space)) - candidates_done)
        open_stock = sum((form.model, form.imgsz) in self.open_forms for form in self.space.stock_forms())
        baselines = max(0, min(open_stock, candidates + len(self.space.models)) - (trainings_done - candidates_done))
        seconds = math.ceil((candidates + baselines) / self.workers) * self.typical_seconds
        seconds += candidates * SCREENING_SECONDS
        if self.options.deadline is not None and seconds > (left := self.options.deadline - time.monotonic()):
            return f"{duration(max(0, left))} left of --time; one training takes about {duration(self.typical_seconds)}"
        return f"about {duration(seconds)}"


def _settings(options: SearchOptions, inputs: Inputs, meter: Meter) -> Settings:
    runtime = meter.runtime
    return Settings(
        data=str(inputs.dataset.source),
        data_name=inputs.data_name,
        weights={model: str(file) for model, file in inputs.weights.items()},
        demo=inputs.demo,
        data_fingerprint=inputs.dataset.fingerprint,
        weights_digests={model: file_digest(file) for model, file in inputs.weights.items()},
        budget_ms=options.budget_ms,
        epochs=options.training.epochs,
        proxy_epochs=options.proxy_epochs,
        batch=options.training.batch,
        seed=inputs.seed,
        trained_on=inputs.trained_on,
        target=Target(
            device=device_name(runtime.device),
            runtime=runtime.name,
            precision=runtime.precision,
            threads=runtime.threads if runtime.device.type == "cpu" else None,
        ),
    )
