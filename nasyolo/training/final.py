"""Full training, ending in a model folder."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from nasyolo import __version__
from nasyolo.cost.counts import count
from nasyolo.data import read_dataset
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.deploy.export import TOLERANCE, difference
from nasyolo.deploy.model import OnnxModel
from nasyolo.deploy.torch_model import TorchModel
from nasyolo.errors import InputError, RunError
from nasyolo.files import command_line, shown, write_text
from nasyolo.hardware import CPU, choose_devices, claim_cpu, device_words, trains_as
from nasyolo.inference import METRICS, ONNX
from nasyolo.inference.metrics import evaluate, precision_curves, summarised
from nasyolo.models.detector import Detector
from nasyolo.models.folder import TrainedModel
from nasyolo.observer import Observer
from nasyolo.parallel import usable_cores
from nasyolo.space import Architecture
from nasyolo.space.words import describe, headline
from nasyolo.training import TrainingOptions, pictures
from nasyolo.training.detect import detect_all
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
            metrics = self._finish(network, job)
            metrics["test"] = self._on_test(network, job, observer)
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
        return command_line("predict", shown(self.out / ONNX), shown(images[0].parent if is_own else images[0]))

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

    def _finish(self, network: Detector, job: Job) -> dict[str, Any]:
        inputs, size = self.inputs, job.architecture.imgsz
        model = TrainedModel(
            job.architecture, job.data.classes, network.cpu().to(memory_format=torch.contiguous_format)
        )
        model.save(self.out, demo=inputs.demo)
        model.export(self.out)
        val, classes = job.data.val.samples, job.data.classes
        gap = difference(TorchModel(model, CPU), OnnxModel(self.out / ONNX), val)
        detections = detect_all(network, job.data.val, job.architecture.recipe.batch, job.device)
        precision, recall = evaluate(val, detections, classes)
        losses = [(step * job.epochs / job.steps, loss) for step, loss in job.savepoint.losses] if job.savepoint else []
        pictures.save_curves(losses, precision_curves(precision, classes), self.out)
        pictures.save_samples(val, detections, classes, self.out)
        return (
            summarised(precision, recall, classes)
            | asdict(count(network, size))
            | {
                "demo": inputs.demo,
                "data": inputs.data_name,
                "data_path": str(inputs.dataset.source),
                "split": "val",
                "images": len(job.data.val),
                "boxes": inputs.dataset.val_boxes,
                "epochs": job.epochs,
                "seed": job.seed,
                "weights_loaded": network.loaded_share,
                "teacher": self._teacher_in_words,
                "onnx_difference": gap,
                "nasyolo": __version__,
            }
        )

    def _on_test(self, network: Detector, job: Job, observer: Observer) -> dict[str, Any] | None:
        """It is first read here, so that nothing before can depend on it."""
        try:
            splits = read_dataset(self.inputs.dataset.source).splits
            if not (test := splits.get("test")):
                return None
            if all(sample.ignored.all() for sample in test):
                raise InputError("it has no labelled object.")
            if shared := {s.image for s in test} & {s.image for s in (*splits["train"], *splits["val"])}:
                raise InputError(f"{len(shared)} of its images are also in training or validation.")
            images = CachedImages(test, job.architecture.imgsz, job.data.val.file.with_name("test.rgb"))
        except InputError as error:  # the model is sound all the same
            observer.notice(f"The test split is not scored: {error}")
            return None
        with closing(images):
            return score(network, job, images) | {"images": len(test)}


def _reporter(job: Job, observer: Observer, whose: str = "") -> OnProgress:
    start, behind = time.monotonic(), job.savepoint.taken if job.savepoint else 0
    if behind:
        observer.notice(f"{whose}Resuming after epoch {job.epochs_in(behind)} of {job.epochs}.")

    def report(step: int, loss: float) -> None:
        epoch = min(job.epochs, job.epochs_in(step) + 1)
        left = (time.monotonic() - start) * (job.steps - step) / (step - behind)
        observer.progress(f"{whose}epoch {epoch}/{job.epochs}, loss {loss:.2f}", step / job.steps, left)

    return report
