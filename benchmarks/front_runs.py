"""The trainings of `front.py`. Each is kept as a row of a table, and is not run again."""

import csv
import json
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from pools import local_workers, outcomes

from nasyolo.data import read_dataset
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture, architecture_from_dict
from nasyolo.training import TrainingOptions
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult, OnProgress, fit, score
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

STEPS = 600


@dataclass(frozen=True)
class Run:
    architecture: Architecture
    seed: int = 1
    length: int = 1  # in multiples of STEPS
    distilled: bool = False


@dataclass(frozen=True)
class Bench:
    name: str
    data: Path
    weights: str
    models: tuple[str, ...]
    batch: int
    tables: Path
    work: Path

    @cached_property
    def inputs(self) -> Inputs:
        options = TrainingOptions(data=self.data, weights=[self.weights], batch=self.batch)
        return Inputs.resolve(options, self.models, CPU, Observer())

    def epochs(self, steps: int) -> int:
        return math.ceil(steps * self.batch / self.inputs.images)

    def file(self, ending: str) -> Path:
        return self.tables / f"{self.name}.{ending}"

    @property
    def results(self) -> dict[Run, dict[str, float]]:
        rows = csv.DictReader(self.file("csv").read_text().splitlines() if self.file("csv").exists() else [])
        return {
            Run(
                architecture_from_dict(json.loads(row["architecture"])),
                int(row["seed"]),
                int(row["length"]),
                row["distilled"] == "1",
            ): {key: float(row[key]) for key in ("steps", "seconds", "val", "test")}
            for row in rows
        }

    def train(self, wanted: Sequence[Run], teacher: Run | None = None) -> None:
        """Slowest first, so that the workers end together."""
        runs = sorted(set(wanted) - self.results.keys(), key=lambda run: -run.length * run.architecture.imgsz.pixels)
        if not runs:
            return
        with tempfile.TemporaryDirectory() as scratch:
            jobs = [self._job(run, Path(scratch)) for run in runs]
            if teacher:
                jobs = [replace(job, teacher=self._teacher(teacher, Path(scratch))) for job in jobs]
            with local_workers(partial(_scored, self.data)) as workers:
                for index, outcome in outcomes(workers, jobs):
                    self._append(runs[index], jobs[index].steps, outcome)

    def _job(self, run: Run, folder: Path) -> Job:
        data = TrainingData.decoded(self.inputs.dataset, run.architecture.imgsz, folder)
        return self.inputs.job(run.architecture, data, run.length * self.epochs(STEPS), run.seed)

    def _teacher(self, run: Run, scratch: Path) -> TrainedModel:
        if not (folder := self.work / f"{self.name}-teacher").exists():
            job = self._job(run, scratch)
            network = fit(job).cpu().to(memory_format=torch.contiguous_format)
            TrainedModel(job.architecture, job.data.classes, network).save(folder, demo=False)
        return TrainedModel.load(folder)

    def _append(self, run: Run, steps: int, outcome: JobResult) -> None:
        row = {
            "architecture": json.dumps(run.architecture.to_dict()),
            "length": run.length,
            "seed": run.seed,
            "distilled": int(run.distilled),
            "steps": steps,
            "seconds": round(outcome.seconds),
            **{split: round(value, 3) for split, value in outcome.metrics.items()},
        }
        is_new = not self.file("csv").exists()
        with self.file("csv").open("a", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows([list(row)] * is_new + [list(row.values())])


def _scored(data: Path, job: Job, on_progress: OnProgress) -> JobResult:
    start = time.process_time()
    network = fit(job, on_progress)
    seconds, size = time.process_time() - start, job.architecture.imgsz
    test = CachedImages(read_dataset(data).splits["test"], size, job.data.val.file.with_name(f"test-{size}.rgb"))
    on_test = replace(job, data=replace(job.data, val=test))
    return JobResult({"val": score(network, job)["map"], "test": score(network, on_test)["map"]}, seconds)
