"""Compares `nasyolo train` with `YOLO.train()`, both on their defaults: YOLO11n from one checkpoint, on several seeds.

nasyolo's evaluator scores both on the validation split. Our clock covers the whole command, from its imports to the
ONNX file and the test split. The peer's leaves out its imports.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean

import click
import peer
import torch

from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.space import Architecture, Size
from nasyolo.training.job import Job

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def run_nasyolo(job: Job, data: Path, folder: Path) -> tuple[float, float]:
    """Run `nasyolo train`, or reuse a finished run. Return its seconds and its score."""
    if not (record := folder / "run.json").exists():
        folder.mkdir(parents=True)
        (file := folder / "stock.yaml").write_text(job.architecture.to_yaml())
        options = ["--data", data, "--weights", job.weights, "--seed", job.seed, "--device", "cpu", "--json"]
        command, start = [sys.executable, "-m", "nasyolo", "train", file, *map(str, options)], time.perf_counter()
        output = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)
        record.write_text(json.dumps([time.perf_counter() - start, json.loads(output)["map"]]))
    return tuple(json.loads(record.read_text()))


def compare(data: Path, stock: Architecture, weights: Path, seeds: int, runs: Path, scratch: Path) -> None:
    dataset = read_dataset(data)
    images, copy = (
        TrainingData.to_score(dataset, stock.imgsz, scratch),
        peer.copy_as_yolo(dataset, runs / "data"),
    )
    first = Job(architecture=stock, data=images, weights=weights, seed=0, device=torch.device("cpu"))
    peer_runs, nasyolo_runs = [], []
    for job in (replace(first, seed=seed) for seed in range(seeds)):
        run = peer.train(job, copy, runs / (name := f"{stock.imgsz}-{job.epochs}-seed{job.seed}"))
        peer_runs.append((run["seconds"], peer.map_of(run, job)))
        nasyolo_runs.append(run_nasyolo(job, data, runs / f"nasyolo-{name}"))
    for name, results in (("YOLO.train()", peer_runs), ("nasyolo", nasyolo_runs)):
        seconds, scores = zip(*results, strict=True)
        listed = ", ".join(f"{value:.1f}" for value in scores)
        print(f"{dataset.name:<10}{name:<13}{mean(seconds):5.0f} s, mAP {mean(scores):.1f} ({listed})")
    ratio = sum(seconds for seconds, _ in peer_runs) / sum(seconds for seconds, _ in nasyolo_runs)
    print(f"{dataset.name:<10}{'ratio':<13}{ratio:5.2f}", flush=True)


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, type=EXISTING)
@click.option("--weights", required=True, type=EXISTING, help="A YOLO11n checkpoint.")
@click.option("--imgsz", default=160, show_default=True)
@click.option("--epochs", default=30, show_default=True)
@click.option("--seeds", default=3, show_default=True)
@click.option("--keep", type=click.Path(resolve_path=True, path_type=Path), help="Keep and reuse the runs here.")
def main(datasets: tuple[Path, ...], weights: Path, imgsz: int, epochs: int, seeds: int, keep: Path | None) -> None:
    stock = Architecture(model="yolo11n", imgsz=Size(imgsz, imgsz)).with_epochs(epochs)
    for data in datasets:
        with tempfile.TemporaryDirectory() as scratch:
            compare(data, stock, weights, seeds, (keep or Path(scratch)) / data.name, Path(scratch))


if __name__ == "__main__":
    main()
