"""Trains and scores one network. A job holds all that this needs, so it can run in any process."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.optim.swa_utils import update_bn

from nasyolo.data.augment import UNAUGMENTED, Batches
from nasyolo.data.cache import TrainingData
from nasyolo.families.detector import Detector
from nasyolo.inference.torch_model import TorchModel
from nasyolo.models.build import build, class_width_in, restore
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.folder import TrainedModel
from nasyolo.models.pretrained import build_from
from nasyolo.models.tensors import load_tensors, save_tensors
from nasyolo.space import Architecture
from nasyolo.training.blend import Blend
from nasyolo.training.conversion import Conversion
from nasyolo.training.distil import SelfTeacher, Teacher, can_teach
from nasyolo.training.length import batch_size, steps_in
from nasyolo.training.pruning.snapshots import nearest_snapshot
from nasyolo.training.pruning.trainer import Goal, PruningTrainer, ready_to_prune
from nasyolo.training.ranks import Rank
from nasyolo.training.resume import ResumeCheckpoint
from nasyolo.training.schedule import BLENDING_SHARE, Cosine, Schedule, Segment
from nasyolo.training.trainer import Trainer
from nasyolo.training.validation import evaluate_cached
from nasyolo.utils.errors import RunError
from nasyolo.utils.hardware import memory_format

REPORT_SECONDS = 0.25
RECALIBRATION_IMAGES = 128
# A full training sees this many images for each one that it scores on the way, and at least this many in all.
SCORING_RATIO, MIN_SCORING_IMAGES = 20, 2000
# Weights that move to another shape are refitted on about this many pixels, and at least this many images.
EXAMPLE_PIXELS, MIN_EXAMPLES = 3_000_000, 4

# Called with the steps taken so far and the recent loss.
OnProgress = Callable[[int, float], None]


@dataclass(frozen=True, kw_only=True)
class Job:
    architecture: Architecture  # its recipe states the epochs
    data: TrainingData
    weights: Path | None
    seed: int
    device: torch.device
    segment: Segment | None = None  # a part of the training, in place of the whole
    teacher: TrainedModel | None = None
    distils: bool | None = None  # whether its `weights` may teach it, without a `teacher`; by default if it is changed
    goal: Goal | None = None  # makes it a pruning run, of an unpruned architecture
    checkpoint: ResumeCheckpoint | None = None
    rank: Rank = Rank(0, 1)
    precision: str = "fp32"  # for scoring
    rect: bool = False  # score each image with the least padding

    @property
    def epochs(self) -> int:
        assert self.architecture.recipe.epochs is not None
        return self.architecture.recipe.epochs

    @property
    def whole_steps(self) -> int:
        return steps_in(self.epochs, self.architecture.recipe, len(self.data.train))

    def epochs_in(self, steps: int) -> int:
        return steps * self.epochs // self.whole_steps

    @property
    def scoring_period(self) -> int:
        """The epochs between two scores during a full training."""
        return math.ceil(max(MIN_SCORING_IMAGES, SCORING_RATIO * len(self.data.val)) / len(self.data.train))

    @property
    def prunes(self) -> bool:
        return bool(self.goal or self.architecture.shape.channels)

    @property
    def may_distil(self) -> bool:
        return self.prunes or self.architecture.changes_activation if self.distils is None else self.distils

    @property
    def schedule(self) -> Schedule:
        return self.segment or Cosine(self.architecture.recipe, self.whole_steps)

    @property
    def steps(self) -> int:
        return self.schedule.last - self.schedule.first


@dataclass(frozen=True)
class JobResult:
    metrics: dict
    seconds: float
    loaded_share: float = 0.0
    node: str | None = None  # the cluster node that ran it


def starting_network(job: Job) -> Detector:
    """Build the network to train. With one seed, a model's candidates start equal in the layers that they share."""
    segment, classes = job.segment, job.data.classes
    examples = partial(_draw_examples, job)
    torch.manual_seed(job.seed)
    if job.weights and segment and not segment.last:
        return build_from(read_checkpoint(job.weights), job.architecture, classes)
    if job.prunes and segment and (file := segment.resume or segment.inherit):
        return nearest_snapshot(load_tensors(file), job.architecture).network(job.architecture, len(classes))
    if job.prunes:
        unpruned = replace(job, architecture=job.architecture.unpruned(), goal=None)
        return ready_to_prune(starting_network(unpruned), job.architecture)
    if segment and segment.resume:
        return restore(job.architecture, len(classes), load_tensors(segment.resume))
    if segment and segment.inherit:
        parent = load_tensors(segment.inherit)
        return build(job.architecture, len(classes), parent, class_width_in(job.architecture.model, parent), examples)
    if job.weights:
        return build_from(read_checkpoint(job.weights), job.architecture, classes, examples)
    return build(job.architecture, len(classes))


def _draw_examples(job: Job) -> torch.Tensor:
    count = min(RECALIBRATION_IMAGES, max(MIN_EXAMPLES, EXAMPLE_PIXELS // job.architecture.imgsz.pixels))
    return Batches(job.data.train, UNAUGMENTED, count, job.seed, job.device).draw(mixing=False)[0]


def fit(job: Job, on_progress: OnProgress | None = None) -> Detector:
    network = starting_network(job)
    return fit_network(network, job, on_progress) if job.steps else network


def fit_network(network: Detector, job: Job, on_progress: OnProgress | None = None) -> Detector:
    recipe, images, schedule = job.architecture.recipe, job.data.train.held_on(job.device), job.schedule
    size, rank = batch_size(recipe, len(images)), job.rank
    # Every candidate sees the same batches, and a later segment does not repeat those of an earlier one.
    batches = Batches(
        images, recipe, size, (job.seed, schedule.first), job.device, rank.part_of(size), job.data.classes
    )
    trainer = _trainer(network, job, rank.share_of(size))
    if job.checkpoint:
        job.checkpoint.restore(trainer, batches)
    losses, epoch_losses, reported, phase = [], list[float](), time.monotonic(), None
    for taken in range(trainer.taken, schedule.last):
        # The phase moves in tenths of an epoch, because a short run's warm-up may last less than one epoch.
        now = taken * job.epochs * 10 // job.whole_steps / 10, schedule.mixing(taken)
        if now != phase:
            phase = now
            trainer.enter_phase(now[0], mixing=now[1], epochs=job.epochs)
        losses.append(trainer.step(*batches.draw(mixing=now[1])))
        ends_epoch = job.epochs_in(trainer.taken) > job.epochs_in(taken)
        checkpoint = job.checkpoint if rank.number == 0 and ends_epoch else None
        # Reading the loss waits for the device, so it is not done at every step.
        if checkpoint or trainer.taken == schedule.last or time.monotonic() - reported > REPORT_SECONDS:
            loss, step = torch.stack(losses).nanmean().item(), trainer.taken - schedule.first
            if not math.isfinite(loss):
                raise RunError(f"the loss diverged by step {step} of {job.steps}; lower `lr` under `train`")
            if on_progress:
                on_progress(step, loss)
            epoch_losses += [loss] * len(losses) if job.checkpoint else []
            losses, reported = [], time.monotonic()
        if job.segment and job.segment.save and trainer.taken == job.segment.fork:
            save_tensors(trainer.result(), job.segment.save)
        if checkpoint:
            is_scored = job.epochs_in(trainer.taken) % job.scoring_period == 0 and trainer.taken < schedule.last
            scores = [score(trainer.averaged(), job)["map"]] if is_scored else []
            checkpoint.losses.append((trainer.taken, statistics.fmean(epoch_losses), *scores))
            checkpoint.save(trainer, batches, now=is_scored)
            epoch_losses = []
    trainer.enter_phase(math.inf, mixing=False)
    network = trainer.finish()
    return recalibrate(network, job, on_progress) if job.segment else network


def _trainer(network: Detector, job: Job, share: float) -> Trainer:
    options: dict[str, Any] = {"pretrained": job.weights is not None, "teacher": _teacher(job), "share": share}
    if job.weights and (form := job.architecture).changes_activation:
        steps = max(1, round(BLENDING_SHARE * job.whole_steps))
        options["blend"] = Blend(form.stock_activation, form.activation, steps, job.device)
    if job.prunes:
        return PruningTrainer(job.architecture, job.goal, network, job.schedule, job.device, **options)
    return Trainer(network, job.schedule, job.device, **options)


def _teacher(job: Job) -> Teacher | None:
    architecture, classes = job.architecture, job.data.classes
    if job.teacher:
        return Teacher(job.teacher, architecture.imgsz, job.device)
    if job.may_distil and job.weights and can_teach(job.weights, architecture, classes):
        form = (checkpoint := read_checkpoint(job.weights)).architecture(architecture.model, architecture.imgsz)
        return SelfTeacher(build_from(checkpoint, form, classes), job.device)
    return None


def recalibrate(network: Detector, job: Job, on_progress: OnProgress | None = None) -> Detector:
    """Recompute the BatchNorm statistics. Those of a segment's last few batches move its score by a point or two."""
    size = batch_size(job.architecture.recipe, len(job.data.train))
    batches = Batches(job.data.train, UNAUGMENTED, size, job.seed, job.device)

    def images() -> Iterator[torch.Tensor]:
        for _ in range(math.ceil(RECALIBRATION_IMAGES / size)):
            yield batches.draw(mixing=False)[0].contiguous(memory_format=memory_format(job.device))
            _heartbeat(job, on_progress)

    update_bn(images(), network)
    return network


def score(network: Detector, job: Job, on_progress: OnProgress | None = None) -> dict:
    """Return the metrics on the validation split, in the precision that the network is timed in."""
    images, heartbeat = job.data.val, partial(_heartbeat, job, on_progress)
    trained = TrainedModel(job.architecture, job.data.classes, network)
    if job.precision == "int8":
        # Fine-tuning would take longer than a screening, so only whole trainings get it.
        conversion = Conversion(trained, job.data.train, job.device, heartbeat)
        model = conversion.model(conversion.graph(job.precision, may_fine_tune=not job.segment))
    else:
        images = images.held_on(job.device)
        model = TorchModel(trained, job.device, job.precision, rect=job.rect)
    return evaluate_cached(model, images, heartbeat).metrics


def _heartbeat(job: Job, on_progress: OnProgress | None) -> None:
    """Report progress after the last step too, because a worker can be paused only when it reports."""
    if on_progress:
        on_progress(job.steps, math.nan)


def run_job(job: Job, on_progress: OnProgress | None = None) -> JobResult:
    start = time.perf_counter()
    network = fit(job, on_progress)
    return JobResult(score(network, job, on_progress=on_progress), time.perf_counter() - start, network.loaded_share)
