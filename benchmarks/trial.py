"""Trials per hour on the CPU: nasyolo's workers beside `YOLO.train()` with its defaults.

Both train YOLO11n from scratch on the same images for the same epochs, and nasyolo's evaluator scores both.
The peer's clock leaves out its imports. Ours takes in decoding the images and starting the workers.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean

import click
import numpy as np
import torch

from nasyolo.data import Dataset, read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.hardware import device_name, precision_name, training_dtype, usable_cores
from nasyolo.models.build import build_from
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.search.workers import Failure, Outcome, Workers
from nasyolo.space import Architecture, Size
from nasyolo.training.job import Job, score

CPU = torch.device("cpu")


def copy_as_yolo(dataset: Dataset, folder: Path) -> Path:
    """The peer reads only this format, and writes into what it reads."""
    for split in ("train", "val"):
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for index, sample in enumerate(dataset.splits[split]):
            shutil.copyfile(sample.image, images / f"{index}{sample.image.suffix}")
            low, high = np.split(sample.boxes / ([sample.width, sample.height] * 2), 2, axis=1)
            rows = np.column_stack((sample.labels, (low + high) / 2, high - low))[~sample.ignored]
            np.savetxt(labels / f"{index}.txt", rows, "%g")
    content = {"path": str(folder), "train": "images/train", "val": "images/val", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps(content))
    return folder / "data.yaml"


def run_ours(dataset: Dataset, stock: Architecture, epochs: int, trials: int, folder: Path) -> tuple[dict, Job]:
    start = time.perf_counter()
    data = TrainingData.decoded(dataset, stock.imgsz, folder)
    job = Job(architecture=stock.lasting(epochs), data=data, weights=None, seed=0, device=CPU)
    with Workers(usable_cores(), 1) as workers:
        ends = dict(workers.run({seed: replace(job, seed=seed) for seed in range(trials)}))
    if failures := [end.reason for end in ends.values() if isinstance(end, Failure)]:
        sys.exit(failures[0])
    scores = [end.metrics["map"] for end in ends.values() if isinstance(end, Outcome)]
    return {"trials_per_hour": 3600 * trials / (time.perf_counter() - start), "map": scores}, job


def run_peer(dataset: Dataset, job: Job, trials: int, folder: Path) -> dict:
    arguments = [copy_as_yolo(dataset, folder / "data"), job.architecture.imgsz, job.epochs, trials, folder]
    script = Path(__file__).with_name("peer_train.py").resolve()
    done = subprocess.run([sys.executable, script, *map(str, arguments)], capture_output=True, cwd=folder)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    runs = json.loads((folder / "runs.json").read_text())
    networks = (build_from(read_checkpoint(Path(run["weights"])), job.architecture, dataset.classes) for run in runs)
    return {
        "trials_per_hour": 3600 / mean(run["seconds"] for run in runs),
        "map": [score(network, job)["map"] for network in networks],
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--imgsz", default=160, show_default=True)
@click.option("--epochs", default=10, show_default=True)
@click.option("--rounds", default=2, show_default=True, help="Trials for the peer, and for each of our workers.")
def main(data: Path, imgsz: int, epochs: int, rounds: int) -> None:
    dataset, stock = read_dataset(data), Architecture(model="yolo11n", imgsz=Size(imgsz, imgsz))
    with tempfile.TemporaryDirectory() as scratch:
        ours, job = run_ours(dataset, stock, epochs, rounds * usable_cores(), Path(scratch, "ours"))
        peer = run_peer(dataset, job, rounds, Path(scratch, "peer"))
    print(f"{device_name(CPU)}, {usable_cores()} cores, {precision_name(training_dtype(CPU))}")
    for name, result in (("YOLO.train()", peer), ("nasyolo", ours)):
        each = ", ".join(f"{value:.1f}" for value in result["map"])
        print(f"{name:<13}{result['trials_per_hour']:6.1f} trials an hour, mAP {mean(result['map']):.1f} ({each})")
    print(f"ratio        {ours['trials_per_hour'] / peer['trials_per_hour']:6.2f}")


if __name__ == "__main__":
    main()
