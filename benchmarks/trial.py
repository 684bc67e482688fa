"""Compares the trials per hour of nasyolo's workers and `YOLO.train()`, on its defaults and with its best tuning.

All train one model on the same images for the same epochs, and nasyolo's evaluator scores them all. nasyolo then runs
half the epochs too, since a shorter trial that scores no lower is as good, and on a CPU with bf16 also without it.
Every time includes decoding the images, and leaves out imports.
"""

import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from unittest import mock

import click
import peer
import torch
from pools import local_workers, outcomes

from nasyolo.data import Dataset, read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.executors.base import MAX_WORKERS
from nasyolo.executors.pool import WorkerPool
from nasyolo.space import Architecture, Size
from nasyolo.training.job import Job, JobResult, OnProgress, run_job
from nasyolo.utils.hardware import choose_device, device_name, precision_name, training_dtype
from nasyolo.utils.parallel import usable_cores

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


@dataclass
class Pace:
    per_hour: float
    scores: list[float]


def _work(dtype: torch.dtype, job: Job | None, on_progress: OnProgress) -> JobResult:
    if job is None:  # only starts the worker
        return JobResult({}, 0)
    with mock.patch("nasyolo.training.trainer.training_dtype", return_value=dtype):
        return run_job(job, on_progress)


def run_nasyolo(workers: WorkerPool, dataset: Dataset, job: Job, rounds: int, folder: Path) -> Pace:
    start, trials = time.perf_counter(), rounds * workers.count
    job = replace(job, data=TrainingData.decoded(dataset, job.architecture.imgsz, folder))
    ends = dict(outcomes(workers, [replace(job, seed=seed) for seed in range(trials)])).values()
    return Pace(3600 * trials / (time.perf_counter() - start), [end.metrics["map"] for end in ends])


def run_peer(job: Job, data: Path, rounds: int, folder: Path, processes: int = 1, **settings: Any) -> Pace:
    def train(seed: int) -> dict[str, Any]:
        return peer.train(replace(job, seed=seed), data, folder / str(seed), **settings)

    with ThreadPoolExecutor(processes) as threads:
        runs = list(threads.map(train, range(rounds * processes)))
    return Pace(3600 * processes / mean(run["seconds"] for run in runs), [peer.map_of(run, job) for run in runs])


@click.command(help=__doc__)
@click.argument("data", type=EXISTING)
@click.option("--weights", type=EXISTING, help="A checkpoint of the model. [default: from scratch]")
@click.option("--model", default="yolo11n", show_default=True)
@click.option("--imgsz", default=160, show_default=True)
@click.option("--epochs", default=10, show_default=True)
@click.option("--rounds", default=1, show_default=True, help="Trials for each process.")
@click.option("--device", "device_word", default="cpu", show_default=True)
def main(data: Path, weights: Path | None, model: str, imgsz: int, epochs: int, rounds: int, device_word: str) -> None:
    dataset, device, cores = read_dataset(data), choose_device(device_word), usable_cores()
    dtypes = dict.fromkeys([training_dtype(device), *([torch.float32] if device.type == "cpu" else [])])
    count = min(cores, MAX_WORKERS[device.type])
    stock = Architecture(model=model, imgsz=Size(imgsz, imgsz)).with_epochs(epochs)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        images, copy = (
            TrainingData.to_score(dataset, stock.imgsz, scratch),
            peer.copy_as_yolo(dataset, scratch / "data"),
        )
        job = Job(architecture=stock, data=images, weights=weights, seed=0, device=device)
        paces = {
            "YOLO.train(), defaults": run_peer(job, copy, rounds, scratch / "defaults"),
            "tuned, all cores": run_peer(job, copy, rounds, scratch / "threads", threads=cores, **peer.TUNING),
            f"tuned, {count} processes": run_peer(
                job, copy, rounds, scratch / "processes", count, threads=cores // count, **peer.TUNING
            ),
        }
        default, *tuned = (pace.per_hour for pace in paces.values())
        for dtype, length in [*((dtype, epochs) for dtype in dtypes), (training_dtype(device), math.ceil(epochs / 2))]:
            label, architecture = f"nasyolo, {precision_name(dtype)}, {length} epochs", stock.with_epochs(length)
            with local_workers(partial(_work, dtype), count, cores // count) as workers:
                list(workers.run(dict.fromkeys(range(count))))
                paces[label] = run_nasyolo(
                    workers, dataset, replace(job, architecture=architecture), rounds, scratch / label
                )
    print(f"{dataset.name} at {imgsz} px, {epochs} epochs; {device_name(device)}, {cores} cores")
    print(f"{'':<26}{'an hour':>8}{'× defaults':>12}{'× tuned':>9}  mAP")
    for label, pace in paces.items():
        ratios = f"{pace.per_hour / default:12.2f}{pace.per_hour / max(tuned):9.2f}"
        listed = ", ".join(f"{score:.1f}" for score in pace.scores)
        print(f"{label:<26}{pace.per_hour:8.1f}{ratios}  {mean(pace.scores):.1f} ({listed})")


if __name__ == "__main__":
    import trial  # workers do not run the main script, so they must find its functions in a module

    trial.main()
