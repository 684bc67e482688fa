"""What is settled before a study trains or writes anything, whether it is a search or an ablation."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nasyolo.data import Dataset
from nasyolo.data.leaks import LEAKS
from nasyolo.data.mirroring import mirroring_in_words
from nasyolo.executors.local import Demand, Machines
from nasyolo.inference import COCO_DETECTIONS
from nasyolo.inference.evaluator import check_metric, scored_detections
from nasyolo.inference.metrics import few_boxes
from nasyolo.latency import Cost
from nasyolo.latency.meters import meter_for, meter_like
from nasyolo.models.build import bare_network, kept_class_width, takes_whole
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.search import StudyOptions
from nasyolo.space import Architecture, Space
from nasyolo.study import Settings, Study
from nasyolo.study.locate import BUSY, folder_for
from nasyolo.study.study import MANIFEST, BaselineCosts
from nasyolo.training import TrainingOptions, length
from nasyolo.training.inputs import Inputs
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import is_held, shown
from nasyolo.utils.observer import Observer

PROBED_PIXELS = 500_000
# Building and loading a network, and what scoring an image takes beside training on one.
BUILD_SECONDS, SCORING_SHARE = 0.3, 0.7
QUANTISING_SECONDS = 4


class Plan(ABC):
    def __init__(
        self,
        options: StudyOptions,
        space: Space,
        machines: Machines,
        observer: Observer,
        *,
        budget_ms: float | None = None,
        proxy_epochs: int | None = None,
        proxy_images: int | None = None,
    ) -> None:
        self.options, self.written_space, self.machines = options, space, machines
        space = self.usable(space, observer)
        _refuse_erasing_a_choice(space, options.training)
        inputs = Inputs.resolve(options.training, space.models, machines.device, observer).limited_to(proxy_images)
        self.inputs = inputs
        self.space = space.fitted(inputs.aspect)
        for sentence in self.space.repeats_in_words:
            observer.notice(sentence)
        check_metric(options.metric, inputs.dataset)
        if caution := few_boxes(inputs.dataset.val_boxes):
            observer.notice(caution)
        classes = inputs.dataset.classes
        checkpoints = {model: read_checkpoint(file) for model, file in inputs.weights.items()}
        widths = {model: kept_class_width(own, model, classes) for model, own in checkpoints.items()}
        if isinstance(timing := options.timing, Settings):
            usual = machines.timing_device(None)
            self.meter = meter_like(timing.target, timing.chip, usual, len(classes), observer, widths)
        else:
            self.meter = meter_for(timing, machines.timing_device(timing), len(classes), observer, widths)
        settings = Settings(
            data=str(inputs.dataset.source),
            data_name=inputs.data_name,
            weights={model: str(file) for model, file in inputs.weights.items()},
            baseline=self.baseline,
            images=inputs.all_images,
            val_boxes=inputs.dataset.val_boxes,
            held_out=inputs.dataset.held_out,
            leaked_images=len(inputs.dataset.findings.flaws[LEAKS["val"]]),
            handling=_handling(inputs.dataset),
            scored_in=timing.scored_in if isinstance(timing, Settings) else self.meter.target.precision,
            demo=inputs.demo,
            data_fingerprint=inputs.dataset.fingerprint,
            weights_digests=inputs.weights_digests,
            narrows_weights=not all(
                takes_whole(bare_network(model, len(classes), widths[model]), own.tensors)
                for model, own in checkpoints.items()
            ),
            budget_ms=budget_ms,
            metric=options.metric,
            epochs=options.training.epochs,
            proxy_epochs=proxy_epochs,
            proxy_images=inputs.sample,
            batch=options.training.batch,
            seed=inputs.seed,
            trained_on=machines.trained_on,
            target=self.meter.target,
            chip=self.meter.chip,
            class_widths=widths,
            typical=inputs.typical,
        )
        folder = folder_for(options.study, f"{options.space.stem}-{inputs.data_name}", space, settings)
        inputs.dataset.refuse_writing_in(folder, "--study")
        if is_held(folder):  # now, as measuring anything would disturb the other's timings
            raise InputError(BUSY.format(folder))
        self.meter.keep_in(folder)
        self.meter.deadline = options.deadline or math.inf
        # The study as it stands before this run. It may not be on disk yet.
        if (folder / MANIFEST).exists():
            stored = Study.open(folder)
            self.study = replace(
                stored, settings=replace(settings, survey_unsteadiness=stored.settings.survey_unsteadiness)
            )
        else:
            observer.notice("Measuring latency.")
            baseline_costs = self.time_baselines()
            self.study = Study(
                folder, replace(settings, survey_unsteadiness=self.meter.calibration_spread), baseline_costs
            )
        self.meter.remember(
            [*self.study.baseline_costs, *((trial.architecture, trial.cost) for trial in self.study.trials)]
        )
        batch = max(inputs.full_recipe(form.recipe).batch for form in self.space.stock_forms())
        gflops = max(cost.gflops for _, cost in self.study.baseline_costs if self.study.fits(cost))
        machines.demand = Demand(batch * gflops, self.most_trainings, options.workers)
        self._seconds_per_image = self._probe()  # now, before the workers take the devices

    @abstractmethod
    def time_baselines(self) -> BaselineCosts: ...

    @abstractmethod
    def epochs(self, architecture: Architecture) -> int: ...

    @property
    @abstractmethod
    def most_trainings(self) -> float: ...

    def usable(self, space: Space, observer: Observer) -> Space:
        return space

    @property
    def baseline(self) -> int | None:
        return None

    @property
    def reference(self) -> Architecture:
        return self.study.baseline_costs[0][0]

    @property
    def typical_cost(self) -> Cost:
        return self.study.baseline_costs[0][1]

    def expected_seconds(self, cost: Cost, epochs: float) -> float:
        """For one training and its scoring, taking its time to grow as its latency does."""
        images = epochs * self.inputs.images + SCORING_SHARE * len(self.inputs.dataset.splits["val"])
        fixed = BUILD_SECONDS + QUANTISING_SECONDS * (self.study.settings.scored_in == "int8")
        return fixed + images * self._seconds_per_image * cost.latency_ms / self.typical_cost.latency_ms

    def longest_silence(self, cost: Cost, architecture: Architecture) -> float:
        """Between two reports of a training: building, a step, or scoring."""
        return self.expected_seconds(cost, self.inputs.full_recipe(architecture.recipe).batch / self.inputs.images)

    def wall_seconds(self, trainings: Sequence[float]) -> float:
        """For trainings of these lengths on all the workers."""
        if not trainings:
            return 0
        return max(*trainings, math.ceil(len(trainings) / self.machines.count) * statistics.fmean(trainings))

    def phase_seconds(self, trainings: Sequence[float]) -> float:
        """For trainings that start together with nothing else running, where a few go faster than many."""
        return self.wall_seconds(trainings) / self.machines.speed_among(max(1, len(trainings)))

    def _probe(self) -> float:
        """The seconds that a worker takes to train on one image, while all are busy."""
        probed = replace(self.reference, recipe=self.space.first().recipe)
        batch = length.batch_size(self.inputs.full_recipe(probed.recipe), self.inputs.images)
        if self.inputs.device.type == "cpu":  # its time grows with the batch, so a few large images tell enough
            batch = min(batch, max(1, PROBED_PIXELS // probed.imgsz.pixels))
        step = self.machines.probe(probed, len(self.inputs.dataset.classes), batch)
        return self.machines.sharing(self.machines.count) * step / batch

    def describe(self) -> dict[str, str]:
        rows, finished = self.inputs.describe(), len(self.study.scored)
        rows["Training on"] = str(self.machines)
        resuming = f", resuming after {finished} trainings" if self.study.trials else ""
        return {"Study": shown(self.study.folder) + resuming} | rows


def _refuse_erasing_a_choice(space: Space, options: TrainingOptions) -> None:
    for key in ("epochs", "batch"):
        if getattr(options, key) and len({getattr(form.recipe, key) for form in space.stock_forms()}) > 1:
            raise InputError(f"The space makes `{key}` a choice, and --{key} would fix it. Drop one of the two.")


def _handling(dataset: Dataset) -> list[str]:
    """Scores with and without any of these cannot be compared."""
    special = {
        "more detections": scored_detections(dataset.splits["val"]) != COCO_DETECTIONS,
        "stretched images": dataset.has_deep_images,
        "sided classes": mirroring_in_words(dataset.classes),
    }
    return [name for name, applies in special.items() if applies]


def span(values: Iterable[int]) -> str:
    least, *others = sorted(set(values))
    return f"{least} to {others[-1]}" if others else str(least)
