"""Stand-ins for timing and training, to run the real search code in moments."""

import errno
import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
from torch.nn.utils import get_total_norm

from nasyolo.executors.pool import WorkerPool
from nasyolo.families.channels import prunable
from nasyolo.families.detector import Targets
from nasyolo.latency import Cost
from nasyolo.latency.meter import Meter
from nasyolo.latency.timing import Timing
from nasyolo.models.build import build
from nasyolo.models.tensors import save_tensors
from nasyolo.space import Recipe, parse_space
from nasyolo.training import trainer
from nasyolo.training.job import JobResult
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.training.pruning.snapshots import Snapshot, pack
from nasyolo.training.schedule import Cosine
from nasyolo.utils.files import write_text
from nasyolo.utils.hardware import CPU

SPACE = "model: yolo11n\nimgsz: [64, 96, 128, 160]\nattention: {neck.out.*: [none, se, lka, cot]}\n"


def latency(architecture):
    """Stock takes 1 ms at 64 px, 2.25 at 96 and 4 at 128, and each block adds 0.3."""
    shape = architecture.shape
    slimming = (
        shape.width**1.5 * (0.6 + 0.4 * shape.head_width) * 2 ** (3 - shape.levels.low) * (shape.levels.high - 2) / 3
    )
    if shape.channels:
        kept, whole = (sum(form.layout.groups.values()) for form in (architecture, architecture.unpruned()))
        slimming *= 0.1 + 0.9 * kept / whole
    if architecture.precision == "int8":
        slimming *= 0.5 if architecture.activation == "relu" else 0.75
    return architecture.imgsz.pixels / 64**2 * slimming + 0.3 * len(architecture.attention)


def score(architecture):
    return architecture.imgsz.width / 4 + len(architecture.attention) + len(architecture.repvgg) / 10


def pruning_path(unpruned):
    """Narrow one group after another."""
    whole, smallest = prunable(unpruned.layout.groups), smallest_table(unpruned)
    narrowed = [(group, min(whole[group], width or 16)) for group, width in smallest.items()]
    return [*(whole | dict(narrowed[:count]) for count in range(len(whole))), smallest]


class FormulaMeter(Meter):
    def glance(self, architecture):
        return latency(architecture)

    def calibrate(self, architectures):
        return [
            Cost(latency(architecture), 1.1 * latency(architecture), 2_500_000, 0.2) for architecture in architectures
        ]

    def measure(self, architectures, reference):
        return self.calibrate(architectures)

    def measure_again(self, architectures, reference):
        return self.calibrate(architectures), Timing([])

    def ultralytics_slowdown(self, stock):
        return 1.25


class InlinePool(WorkerPool):
    # A test puts lists here: for the architectures that were screened or trained whole, and for every job.
    trained = jobs = ()
    interrupt_after = None

    def _dispatch(self):
        """The jobs wait, and one ends each time that the driver listens."""

    def poll(self, seconds=0):
        if self._waiting:
            submission = self._waiting.popleft()
            key, job = submission.key, submission.job
            if len(self.trained) == self.interrupt_after:
                raise KeyboardInterrupt
            self.jobs.append(job)
            if job.segment is None or (job.segment.save and "trial" in job.segment.save.name):
                recipe = replace(job.architecture.recipe, epochs=None)  # as it stands in the space
                self.trained.append(replace(job.architecture, recipe=recipe))
            if job.goal:
                path = pruning_path(job.architecture)
                snapshots = [Snapshot(path[n], {}, n * job.steps // len(path)) for n in range(0, len(path), 4)]
                save_tensors(pack(snapshots, path), job.segment.save)
            if (
                isinstance(result := self.outcome(job), JobResult)
                and job.segment
                and (file := job.segment.save)
                and not file.exists()
            ):
                write_text(file, "")
            yield key, result

    def outcome(self, job):
        return JobResult(dict.fromkeys(["map", "map50"], score(job.architecture)), 1.0)


def misbehave(job, on_progress):
    """For real worker processes; the job says what to do."""
    if job == "raise":
        raise MemoryError("no room")
    if job == "die":
        os._exit(9)
    if job == "full":
        raise OSError(errno.ENOSPC, "No space left on device")
    if job == "die once" and not Path("died").exists():
        Path("died").touch()
        os._exit(9)
    if job == "hang":
        time.sleep(600)
    start = time.perf_counter()
    for step in range(job if isinstance(job, int) else 0):
        time.sleep(0.02)
        on_progress(step, 0.0)
    seconds = time.perf_counter() - start
    return JobResult({"pid": os.getpid(), "threads": torch.get_num_threads(), "clock": round(seconds, 1)}, seconds)


def one_step(job, on_progress):
    """For real worker processes: the size of the gradient that a batch of five equal images gives, and its loss."""
    model, rank, meeting = job
    torch.manual_seed(0)
    network, count = build(parse_space(f"model: {model}\nwidth: 0.25").first(), 2), round(5 * rank.share_of(5))
    images, present = torch.rand(1, 3, 96, 96).expand(count, -1, -1, -1), torch.ones(count, 1, dtype=torch.bool)
    targets = Targets(torch.tensor([8.0, 8, 70, 60]).expand(count, 1, 4), present.long(), present, ~present)
    with (
        rank.joined(meeting, CPU) if meeting else nullcontext(),
        mock.patch.multiple(trainer, training_dtype=lambda device: torch.float32, MAX_GRADIENT_NORM=1e9),
    ):
        instance = trainer.Trainer(network, Cosine(Recipe(), 1), CPU, pretrained=False, share=rank.share_of(5))
        loss = instance.step(images, targets)
    return JobResult(
        {
            "gradient": get_total_norm([architecture.grad for architecture in instance.parameters]).item(),
            "loss": loss.item(),
        },
        0,
    )
