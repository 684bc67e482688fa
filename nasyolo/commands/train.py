"""Full training, ending in a model folder."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from nasyolo.commands.export import TOLERANCE
from nasyolo.commands.train_source import TrainSource
from nasyolo.data.cache import TrainingData
from nasyolo.executors.distributed import devices_for, fit_on
from nasyolo.families.detector import Detector
from nasyolo.models import METRICS, ONNX
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture
from nasyolo.space.words import describe, headline
from nasyolo.training import TrainingOptions
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, OnProgress, fit_network, score, starting_network
from nasyolo.training.length import batch_size
from nasyolo.training.outputs import ModelWriter
from nasyolo.training.run_directory import RunDirectory
from nasyolo.training.teachers import find_teacher, teacher_identity
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import command_line, shown, write_text
from nasyolo.utils.hardware import choose_devices, claim_cpu, device_words, trains_as
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

MODELS = Path("models")
FEW_IMAGES = 500


@dataclass(frozen=True)
class FullTraining:
    source: TrainSource
    inputs: Inputs
    place: RunDirectory
    devices: Sequence[torch.device]
    teacher: TrainedModel | Architecture | None = None

    @classmethod
    def prepare(
        cls,
        source: TrainSource,
        options: TrainingOptions,
        out: Path | None,
        observer: Observer,
        teacher: str | None = None,
    ) -> FullTraining:
        devices = choose_devices(options.device, observer)
        inputs = Inputs.resolve(source.inherit(options), [source.architecture.model], devices[0], observer)
        if source.study and source.study.settings.data_fingerprint != inputs.dataset.fingerprint:
            observer.notice("This is not the data that the study was searched on.")
        architecture = source.architecture.fitted(inputs.aspect)
        batch = batch_size(inputs.lengths.full_recipe(architecture.recipe), inputs.images)
        devices = devices_for(batch, devices, observer, named=len(device_words(options.device)) > 1)
        taught_by = find_teacher(teacher, architecture)
        identity = {
            "architecture": architecture.to_yaml(),
            "data": inputs.dataset.fingerprint,
            "--weights": inputs.weights_digests,
            "--epochs": inputs.lengths.full_epochs(architecture.recipe),
            "--batch": inputs.lengths.full_recipe(architecture.recipe).batch,
            "--seed": inputs.seed,
            "--teacher": teacher_identity(taught_by),
        }
        inputs.dataset.refuse_writing_in(out or MODELS / source.name, "--out")
        place = RunDirectory.find(out, MODELS / source.name, identity)
        return cls(replace(source, architecture=architecture), inputs, place, devices, taught_by)

    @property
    def out(self) -> Path:
        return self.place.out

    def describe(self) -> dict[str, str]:
        recipe, count = self.inputs.lengths.full_recipe(self.source.architecture.recipe), len(self.devices)
        return {
            "From": self.source.origin,
            "Model": describe(self.source.architecture),
            **self.inputs.describe(),
            "Training on": trains_as(self.devices[0]) + f"; {count} devices share each batch" * (count > 1),
            **({"Teacher": teacher} if (teacher := self._teacher_in_words) else {}),
            "Length": f"{self.inputs.lengths.full_epochs(recipe)} epochs at batch {recipe.batch}",
            "Output": shown(self.out),
        }

    def run(self, observer: Observer) -> dict[str, Any]:
        """Returns what it writes to metrics.json."""
        inputs, start = self.inputs, time.perf_counter()
        architecture = self.source.architecture
        claim_cpu(usable_cores())
        with (
            self.place.entered(),
            closing(TrainingData.decoded(inputs.dataset, architecture.imgsz, self.place.images)) as data,
        ):
            job = inputs.job(architecture, data, inputs.lengths.full_epochs(architecture.recipe), inputs.seed)
            job = replace(job, teacher=self._trained_teacher(job, observer), checkpoint=self.place.checkpoint())
            network = starting_network(job)
            if job.weights:
                observer.notice(f"{network.loaded_share:.0%} of the parameters come from {job.weights.name}.")
            network = self._fit(network, job, _reporter(job, observer))
            metrics = ModelWriter(self.source, inputs, self.out, observer).deliver(network, job)
            metrics["teacher"] = self._teacher_in_words
            metrics["seconds"] = time.perf_counter() - start
            write_text(self.out / METRICS, json.dumps(metrics, indent=2))
        if not metrics["onnx_difference"] <= TOLERANCE:
            raise RunError(f"The ONNX file in {self.out} does not give the torch model's output. Do not ship it.")
        return metrics | {"folder": shown(self.out)}

    @property
    def next_command(self) -> str:
        """On the validation images if they have a small folder to themselves, and else on one."""
        images = [sample.image for sample in self.inputs.dataset.splits["val"]]
        is_own = sum(1 for _ in images[0].parent.iterdir()) <= len(images) <= FEW_IMAGES
        timed_in_torch = self.source.target is not None and self.source.target.runtime == "torch"
        model = self.out if timed_in_torch else self.out / ONNX
        return command_line("predict", shown(model), shown(images[0].parent if is_own else images[0]))

    @property
    def _teacher_in_words(self) -> str | None:
        if isinstance(self.teacher, Architecture):
            return f"{headline(self.teacher)}, trained first and for as long"
        return headline(self.teacher.architecture) if self.teacher else None

    def _fit(self, network: Detector, job: Job, on_progress: OnProgress) -> Detector:
        if len(self.devices) > 1:
            fit_on(self.devices, job, on_progress)  # which leaves no step for the call below
        return fit_network(network, job, on_progress)

    def _trained_teacher(self, job: Job, observer: Observer) -> TrainedModel | None:
        if not isinstance(self.teacher, Architecture):
            return self.teacher
        own = self.inputs.job(self.teacher, job.data, job.epochs, job.seed)
        own = replace(own, checkpoint=self.place.checkpoint("teacher"))
        network = self._fit(starting_network(own), own, _reporter(own, observer, "teacher: "))
        observer.notice(f"The teacher scores {score(network, own)['map']:.1f} mAP.")
        return TrainedModel(own.architecture, own.data.classes, network)


def _reporter(job: Job, observer: Observer, whose: str = "") -> OnProgress:
    start, behind = time.monotonic(), job.checkpoint.taken if job.checkpoint else 0
    if behind:
        observer.notice(f"{whose}Resuming after epoch {job.epochs_in(behind)} of {job.epochs}.")

    def report(step: int, loss: float) -> None:
        epoch = min(job.epochs, job.epochs_in(step) + 1)
        left = (time.monotonic() - start) * (job.steps - step) / (step - behind)
        observer.progress(f"{whose}epoch {epoch}/{job.epochs}, loss {loss:.2f}", step / job.steps, left)

    return report
