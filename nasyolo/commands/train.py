"""Trains one architecture in full, and writes its model folder."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from nasyolo.commands.compare import compare
from nasyolo.commands.export import TOLERANCE
from nasyolo.commands.train_history import Reporter
from nasyolo.commands.train_outputs import ModelWriter
from nasyolo.commands.train_source import TrainSource
from nasyolo.commands.train_table import TableSearch, stored_table
from nasyolo.data.cache import TrainingData
from nasyolo.executors.distributed import devices_for, fit_on
from nasyolo.families.detector import Detector
from nasyolo.latency import TimingOptions
from nasyolo.models import COMPARISON, HISTORY, METRICS, ONNX
from nasyolo.models.checkpoint import model_path
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture
from nasyolo.space.describe import describe, headline
from nasyolo.study.records import MARGIN
from nasyolo.training import TrainingOptions
from nasyolo.training.distil import NO_TEACHER, can_teach, find_teacher, teacher_identity
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, OnProgress, fit, fit_network, score, starting_network
from nasyolo.training.length import batch_size
from nasyolo.training.run_directory import RunDirectory
from nasyolo.training.schedule import no_steps
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import command_line, display_path, write_text
from nasyolo.utils.hardware import choose_devices, claim_cpu, device_name, device_words, training_label
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

MODELS = Path("models")
FEW_IMAGES = 500


@dataclass(frozen=True)
class FullTraining:
    source: TrainSource
    inputs: Inputs
    directory: RunDirectory
    devices: Sequence[torch.device]
    teacher: TrainedModel | Architecture | None = None
    distils: bool = False  # whether --weights may teach it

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
        architecture = source.fitted(inputs.aspect, inputs.activations)
        batch = batch_size(inputs.lengths.full_recipe(architecture.recipe), inputs.images)
        devices = devices_for(batch, devices, observer, named=len(device_words(options.device)) > 1)
        taught_by = find_teacher(teacher, architecture)
        is_student = architecture.is_pruned or architecture.changes_activation
        may_distil = is_student or bool(source.study and source.study.settings.distils)
        is_refused = may_distil and (teacher or "").lower() == NO_TEACHER
        identity = {
            "architecture": architecture.to_yaml(),
            "data": inputs.dataset.fingerprint,
            "--weights": inputs.weights_digests,
            "--epochs": inputs.lengths.full_epochs(architecture.recipe),
            "--batch": inputs.lengths.full_recipe(architecture.recipe).batch,
            "--seed": inputs.seed,
            "--teacher": NO_TEACHER if is_refused else teacher_identity(taught_by),
        }
        inputs.dataset.refuse_writing_in(out or MODELS / source.name, "--out")
        directory = RunDirectory.find(out, MODELS / source.name, identity)
        distils = may_distil and not is_refused and not source.unchanged
        return cls(replace(source, architecture=architecture), inputs, directory, devices, taught_by, distils)

    def describe(self) -> dict[str, str]:
        recipe, count = self.inputs.lengths.full_recipe(self.source.architecture.recipe), len(self.devices)
        return {
            "From": self.source.origin,
            "Model": describe(self.source.architecture),
            **self.inputs.describe(),
            "Training on": training_label(self.devices[0]) + f"; {count} devices share each batch" * (count > 1),
            **({"Teacher": teacher} if (teacher := self._teacher_description) else {}),
            "Length": "no training, since the weights already meet the goal"
            if self.source.unchanged
            else f"{self.inputs.lengths.full_epochs(recipe)} epochs at batch {recipe.batch}",
            "Output": display_path(self.directory.out),
        }

    def run(self, observer: Observer) -> dict[str, Any]:
        """Train and write the model. Return the content of its metrics.json, and its folder."""
        inputs, architecture, out = self.inputs, self.source.architecture, self.directory.out
        start = time.perf_counter()
        claim_cpu(usable_cores())
        with (
            self.directory.lock(),
            closing(TrainingData.decoded(inputs.dataset, architecture.imgsz, self.directory.images)) as data,
        ):
            job, network = self._as_it_is(data) if self.source.unchanged else self._train(data, observer)
            metrics = ModelWriter(self.source, inputs, job, out, observer).write(network)
            metrics |= {"teacher": self._teacher_description, "seconds": time.perf_counter() - start}
            write_text(out / METRICS, json.dumps(metrics, indent=2))
            metrics["comparison"] = self._compare(bool(metrics["test"]), observer)  # which reads the folder
            write_text(out / METRICS, json.dumps(metrics, indent=2))
        if not metrics["onnx_difference"] <= TOLERANCE:
            raise RunError(f"The ONNX file in {out} does not give the torch model's output. Do not ship it.")
        return metrics | {"folder": display_path(out)}

    def _train(self, data: TrainingData, observer: Observer) -> tuple[Job, Detector]:
        inputs, architecture = self.inputs, self._with_table(data, observer)
        job = inputs.job(architecture, data, inputs.lengths.full_epochs(architecture.recipe), inputs.seed)
        teacher, checkpoint = self._train_teacher(job, observer), self.directory.checkpoint()
        job = replace(job, teacher=teacher, distils=self.distils, checkpoint=checkpoint)
        network = starting_network(job)
        if job.weights:
            observer.notice(f"{network.loaded_share:.0%} of the parameters come from {model_path(job.weights).name}.")
        return job, self._fit(network, job, Reporter(job, observer, file=self.directory.out / HISTORY))

    def _as_it_is(self, data: TrainingData) -> tuple[Job, Detector]:
        form = self.source.architecture
        job = replace(
            self.inputs.job(form, data, 1, self.inputs.seed), architecture=form, segment=no_steps(form.recipe)
        )
        return job, starting_network(job).eval()

    def _compare(self, has_test: bool, observer: Observer) -> dict[str, Any] | None:
        """Compare the result with the user's model, if it started from one."""
        if not (yours := self.inputs.own_models.get(self.source.architecture.model)):
            return None
        observer.notice(f"Comparing it with {yours.name}.")
        out, study, target = self.directory.out, self.source.study, self.source.target
        timing = TimingOptions(device="cpu")  # also where the study's device is out of reach
        if target and target.threads:
            timing = TimingOptions(device="cpu", runtime=target.runtime, threads=target.threads)
        elif target and target.device == device_name(self.devices[0]):
            timing = TimingOptions(runtime=target.runtime, precision=target.precision)
        (out / COMPARISON).unlink(missing_ok=True)  # an interrupted run's
        return compare(
            (yours.path, out),
            observer,
            timing=timing,
            data=self.inputs.dataset.source,
            split="test" if has_test else "val",
            device=None if self.devices[0].type != "cpu" else "cpu",
            max_drop=study.settings.max_drop if study else MARGIN,
            html=out / COMPARISON,
        )

    @property
    def next_command(self) -> str:
        """Suggest `predict` on the validation folder if it is small and holds nothing else, or else on one image."""
        images = [sample.image for sample in self.inputs.dataset.splits["val"]]
        folder_suits = sum(1 for _ in images[0].parent.iterdir()) <= len(images) <= FEW_IMAGES
        timed_in_torch = self.source.target is not None and self.source.target.runtime == "torch"
        model = self.directory.out if timed_in_torch else self.directory.out / ONNX
        return command_line(
            "predict", display_path(model), display_path(images[0].parent if folder_suits else images[0])
        )

    @property
    def _teacher_description(self) -> str | None:
        if isinstance(self.teacher, Architecture):
            return f"{headline(self.teacher)}, trained first and for as long"
        if self.teacher:
            return headline(self.teacher.architecture)
        student = self.source.architecture
        weights = self.inputs.weights.get(student.model) if self.distils else None
        return (
            model_path(weights).name if weights and can_teach(weights, student, self.inputs.dataset.classes) else None
        )

    def _with_table(self, data: TrainingData, observer: Observer) -> Architecture:
        architecture, file = self.source.architecture, self.directory.checkpoint("table").file
        if not architecture.prune:
            return architecture
        if stored := stored_table(architecture, file):
            return stored
        search = TableSearch.of(self.source, architecture.prune, self.inputs, observer)
        job = replace(search.run(self.inputs, data, file), distils=self.distils)
        fit(job, Reporter(job, observer, "pruning run: "))
        assert job.goal
        return search.choose(job.goal, file, observer)

    def _fit(self, network: Detector, job: Job, on_progress: OnProgress) -> Detector:
        if len(self.devices) > 1:
            fit_on(self.devices, job, on_progress)  # takes all the steps; the call below only loads the checkpoint
        return fit_network(network, job, on_progress)

    def _train_teacher(self, student: Job, observer: Observer) -> TrainedModel | None:
        if not isinstance(self.teacher, Architecture):
            return self.teacher
        job = self.inputs.job(self.teacher, student.data, student.epochs, student.seed)
        job = replace(job, checkpoint=self.directory.checkpoint("teacher"))
        network = self._fit(starting_network(job), job, Reporter(job, observer, "teacher: "))
        observer.notice(f"The teacher scores {score(network, job)['map']:.1f} mAP.")
        return TrainedModel(job.architecture, job.data.classes, network)
