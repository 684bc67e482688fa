"""Full training, ending in a model folder."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from nasyolo.data.cache import TrainingData
from nasyolo.deploy.export import TOLERANCE
from nasyolo.errors import RunError
from nasyolo.files import command_line, shown, write_text
from nasyolo.hardware import choose_devices, claim_cpu, device_words, trains_as
from nasyolo.inference import METRICS, ONNX
from nasyolo.models.detector import Detector
from nasyolo.models.folder import TrainedModel
from nasyolo.observer import Observer
from nasyolo.parallel import usable_cores
from nasyolo.space import Architecture
from nasyolo.space.words import describe, headline
from nasyolo.training import TrainingOptions
from nasyolo.training.delivery import Delivery
from nasyolo.training.distributed import devices_for, fit_on
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, OnProgress, fit_network, score, starting_network
from nasyolo.training.length import batch_size
from nasyolo.training.subject import Subject
from nasyolo.training.teachers import find_teacher, teacher_identity
from nasyolo.training.workplace import Workplace

MODELS = Path("models")
FEW_IMAGES = 500


@dataclass(frozen=True)
class FullTraining:
    subject: Subject
    inputs: Inputs
    place: Workplace
    devices: Sequence[torch.device]
    teacher: TrainedModel | Architecture | None = None

    @classmethod
    def prepare(
        cls,
        subject: Subject,
        options: TrainingOptions,
        out: Path | None,
        observer: Observer,
        teacher: str | None = None,
    ) -> FullTraining:
        devices = choose_devices(options.device, observer)
        inputs = Inputs.resolve(subject.inherit(options), [subject.architecture.model], devices[0], observer)
        if subject.study and subject.study.settings.data_fingerprint != inputs.dataset.fingerprint:
            observer.notice("This is not the data that the study was searched on.")
        architecture = subject.architecture.fitted(inputs.aspect)
        batch = batch_size(inputs.full_recipe(architecture.recipe), inputs.images)
        devices = devices_for(batch, devices, observer, named=len(device_words(options.device)) > 1)
        taught_by = find_teacher(teacher, architecture)
        identity = {
            "architecture": architecture.to_yaml(),
            "data": inputs.dataset.fingerprint,
            "--weights": inputs.weights_digests,
            "--epochs": inputs.full_epochs(architecture.recipe),
            "--batch": inputs.full_recipe(architecture.recipe).batch,
            "--seed": inputs.seed,
            "--teacher": teacher_identity(taught_by),
        }
        inputs.dataset.refuse_writing_in(out or MODELS / subject.name, "--out")
        place = Workplace.find(out, MODELS / subject.name, identity)
        return cls(replace(subject, architecture=architecture), inputs, place, devices, taught_by)

    @property
    def out(self) -> Path:
        return self.place.out

    def describe(self) -> dict[str, str]:
        recipe, count = self.inputs.full_recipe(self.subject.architecture.recipe), len(self.devices)
        return {
            "From": self.subject.origin,
            "Model": describe(self.subject.architecture),
            **self.inputs.describe(),
            "Training on": trains_as(self.devices[0]) + f"; {count} devices share each batch" * (count > 1),
            **({"Teacher": teacher} if (teacher := self._teacher_in_words) else {}),
            "Length": f"{self.inputs.full_epochs(recipe)} epochs at batch {recipe.batch}",
            "Output": shown(self.out),
        }

    def run(self, observer: Observer) -> dict[str, Any]:
        """Returns what it writes to metrics.json."""
        inputs, start = self.inputs, time.perf_counter()
        architecture = self.subject.architecture
        claim_cpu(usable_cores())
        with (
            self.place.entered(),
            closing(TrainingData.decoded(inputs.dataset, architecture.imgsz, self.place.images)) as data,
        ):
            job = inputs.job(architecture, data, inputs.full_epochs(architecture.recipe), inputs.seed)
            job = replace(job, teacher=self._trained_teacher(job, observer), savepoint=self.place.savepoint())
            network = starting_network(job)
            if job.weights:
                observer.notice(f"{network.loaded_share:.0%} of the parameters come from {job.weights.name}.")
            network = self._fit(network, job, _reporter(job, observer))
            metrics = Delivery(self.subject, inputs, self.out, observer).deliver(network, job)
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
        timed_in_torch = self.subject.target is not None and self.subject.target.runtime == "torch"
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
        own = replace(own, savepoint=self.place.savepoint("teacher"))
        network = self._fit(starting_network(own), own, _reporter(own, observer, "teacher: "))
        observer.notice(f"The teacher scores {score(network, own)['map']:.1f} mAP.")
        return TrainedModel(own.architecture, own.data.classes, network)


def _reporter(job: Job, observer: Observer, whose: str = "") -> OnProgress:
    start, behind = time.monotonic(), job.savepoint.taken if job.savepoint else 0
    if behind:
        observer.notice(f"{whose}Resuming after epoch {job.epochs_in(behind)} of {job.epochs}.")

    def report(step: int, loss: float) -> None:
        epoch = min(job.epochs, job.epochs_in(step) + 1)
        left = (time.monotonic() - start) * (job.steps - step) / (step - behind)
        observer.progress(f"{whose}epoch {epoch}/{job.epochs}, loss {loss:.2f}", step / job.steps, left)

    return report
