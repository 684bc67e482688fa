"""Full training, ending in a model folder."""

import json
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nasyolo import __version__
from nasyolo.blocks.layers import folded
from nasyolo.cost.counts import count
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.errors import InputError, RunError
from nasyolo.files import first_free, shown, staged
from nasyolo.hardware import claim_cpu, usable_cores
from nasyolo.models.folder import METRICS, ONNX, TrainedModel
from nasyolo.models.onnx import INPUT, open_session
from nasyolo.observer import Observer
from nasyolo.space.words import describe
from nasyolo.training import TrainingOptions
from nasyolo.training.detect import letterboxed
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, OnProgress, fit, score
from nasyolo.training.subject import Subject

MODELS = Path("models")
CHECKED_IMAGES = 8
# For scores, and for boxes as a share of the input's longer side.
ONNX_TOLERANCE = 2e-3


@dataclass(frozen=True)
class FullTraining:
    subject: Subject
    inputs: Inputs
    out: Path

    @classmethod
    def prepare(
        cls, subject: Subject, options: TrainingOptions, out: Path | None, observer: Observer
    ) -> "FullTraining":
        if out and (out.is_file() or any(out.glob("*"))):
            raise InputError(f"{out} already exists and is never overwritten. Give --out a new or empty folder.")
        inputs = Inputs.resolve(subject.inherit(options), [subject.architecture.model], observer)
        out = out or first_free(MODELS / subject.name)
        inputs.dataset.refuse_writing_in(out, "--out")
        if subject.study and subject.study.settings.data_fingerprint != inputs.dataset.fingerprint:
            observer.notice("This is not the data that the study was searched on.")
        return cls(subject, inputs, out)

    def describe(self) -> dict[str, str]:
        recipe = self.inputs.full_recipe(self.subject.architecture.recipe)
        return {
            "From": self.subject.origin,
            "Model": describe(self.subject.architecture),
            **self.inputs.describe(),
            "Length": f"{recipe.epochs} epochs at batch {recipe.batch}",
            "Output": shown(self.out),
        }

    def run(self, observer: Observer) -> dict[str, Any]:
        """Returns what it writes to metrics.json."""
        inputs, start = self.inputs, time.perf_counter()
        recipe = inputs.full_recipe(self.subject.architecture.recipe)
        architecture = replace(self.subject.architecture, recipe=recipe)
        claim_cpu(usable_cores())
        out = self.out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".images-", dir=out.parent, ignore_cleanup_errors=True) as scratch:
            data = TrainingData.decoded(inputs.dataset, architecture.imgsz, Path(scratch))
            job = inputs.job(architecture, data, recipe.epochs or 1)
            network = fit(job, _reporter(job, observer))
            metrics = score(network, job)
            model = TrainedModel(architecture, data.classes, network.to("cpu", memory_format=torch.contiguous_format))  # type: ignore[call-overload]
            metrics |= asdict(count(network, architecture.imgsz)) | {
                "demo": inputs.demo,
                "data": inputs.data_name,
                "split": "val",
                "epochs": job.epochs,
                "seed": job.seed,
                "seconds": time.perf_counter() - start,
                "nasyolo": __version__,
            }
            # Another run may have taken the name while this one trained.
            out = first_free(out) if any(out.glob("*")) else out
            with staged(out) as draft:
                model.save(draft, demo=inputs.demo)
                metrics["onnx_difference"] = _onnx_difference(model, draft / ONNX, data.val)
                (draft / METRICS).write_text(json.dumps(metrics, indent=2), encoding="utf-8")
                if out.exists():
                    out.rmdir()
            data.close()
        if not metrics["onnx_difference"] <= ONNX_TOLERANCE:
            raise RunError(
                f"{out} was written, but its ONNX file does not give the torch model's output. Do not ship it."
            )
        return metrics | {"folder": shown(out)}


def _reporter(job: Job, observer: Observer) -> OnProgress:
    start = time.monotonic()

    def report(step: int, loss: float) -> None:
        share = step / job.steps
        epoch = min(job.epochs, int(share * job.epochs) + 1)
        observer.progress(
            f"epoch {epoch}/{job.epochs}, loss {loss:.2f}", share, (time.monotonic() - start) * (1 / share - 1)
        )

    return report


def _onnx_difference(model: TrainedModel, file: Path, images: CachedImages) -> float:
    session, deployed = open_session(file.read_bytes(), 1), folded(model.network)
    gaps = []
    for index in range(min(CHECKED_IMAGES, len(images))):
        image = letterboxed(images, [index])[0].contiguous()
        gap = np.abs(session.run(None, {INPUT: image.numpy()})[0] - deployed(image).numpy())
        gaps += [gap[:, :4].max() / max(images.size), gap[:, 4:].max()]
    return float(np.max(gaps))
