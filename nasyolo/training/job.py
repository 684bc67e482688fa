"""A training from start to score. It needs nothing but its job, so it runs in any process."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from nasyolo.data.augment import Batches
from nasyolo.data.cache import TrainingData
from nasyolo.errors import RunError
from nasyolo.models.build import build
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.detector import Detector
from nasyolo.space import Architecture
from nasyolo.training.detect import detect_all
from nasyolo.training.length import batch_size, steps_in
from nasyolo.training.metrics import coco_metrics
from nasyolo.training.stepper import Stepper

REPORT_SECONDS = 0.5

# Called with the steps taken so far and the recent loss.
OnProgress = Callable[[int, float], None]


@dataclass(frozen=True, kw_only=True)
class Job:
    architecture: Architecture  # with its epochs settled
    data: TrainingData
    weights: Path | None
    seed: int
    device: torch.device

    @property
    def epochs(self) -> int:
        assert self.architecture.recipe.epochs is not None
        return self.architecture.recipe.epochs

    @property
    def steps(self) -> int:
        return steps_in(self.epochs, self.architecture.recipe, len(self.data.train))


@dataclass(frozen=True)
class Outcome:
    metrics: dict
    seconds: float


def fit(job: Job, on_progress: OnProgress | None = None) -> Detector:
    torch.manual_seed(job.seed)
    network = build(job.architecture, len(job.data.classes), read_checkpoint(job.weights) if job.weights else None)
    return fit_network(network, job, on_progress)


def fit_network(network: Detector, job: Job, on_progress: OnProgress | None = None) -> Detector:
    recipe, images, steps = job.architecture.recipe, job.data.train, job.steps
    stepper = Stepper(network, recipe, steps, job.device, pretrained=job.weights is not None)
    batches = Batches(images, recipe, batch_size(recipe, len(images)), job.seed, job.device)
    losses, reported, phase = [], time.monotonic(), None
    for step in range(1, steps + 1):
        # In tenths of an epoch, because a short run's warm-up may be shorter than one.
        now = (step - 1) * job.epochs * 10 // steps / 10, step <= recipe.mosaic_until * steps
        if now != phase:
            phase = now
            network.enter_phase(now[0], mixing=now[1])
        losses.append(stepper.step(*batches.draw(mixing=now[1])))
        # Reading the loss waits for the device, so it is not done at every step.
        if step == steps or time.monotonic() - reported > REPORT_SECONDS:
            loss = torch.stack(losses).nanmean().item()
            if not math.isfinite(loss):
                raise RunError(f"the loss diverged by step {step} of {steps}; lower `lr` under `train`")
            if on_progress:
                on_progress(step, loss)
            losses, reported = [], time.monotonic()
    network.enter_phase(math.inf, mixing=False)
    return stepper.finish()


def score(network: Detector, job: Job) -> dict:
    val = job.data.val
    detections = detect_all(network, val, job.architecture.recipe.batch, job.device)
    return coco_metrics(val.samples, detections, job.data.classes)


def run_job(job: Job, on_progress: OnProgress | None = None) -> Outcome:
    start = time.perf_counter()
    return Outcome(score(fit(job, on_progress), job), time.perf_counter() - start)
