"""Compares YOLO11n, pruned to half the latency of Ultralytics' export, with stock and with Torch-Pruning.

Each training is kept in the table, and is not run again. Without --weights, it only prints the table.
"""

import json
import math
import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path

import click
import pruning_peer
from front_data import prepared
from pools import local_workers, outcomes

from nasyolo.commands.train_table import TableSearch
from nasyolo.data import read_dataset
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.space import Architecture, Size, read_architecture
from nasyolo.space.size import STRIDE
from nasyolo.study.intervals import Estimate
from nasyolo.training import TrainingOptions
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult, OnProgress, fit, score
from nasyolo.utils.hardware import CPU, choose_device, on_threads, training_label
from nasyolo.utils.observer import Observer

# For each row: the network, and its steps as a multiple of --steps.
ROWS = {
    "stock": ("stock", 1),
    "pruned": ("pruned", 1),
    "stock, smaller input": ("small", 1),
    "stock, half as long again": ("stock", 1.5),
    "pruned, half as long again": ("pruned", 1.5),
    "stock, 2.25 times as long": ("stock", 2.25),
    "stock, three times as long": ("stock", 3),
    "stock, 4.5 times as long": ("stock", 4.5),
    "pruned, three times as long": ("pruned", 3),
    "stock, smaller input, three times as long": ("small", 3),
    **{f"Torch-Pruning, {recipe}": ("pruned", 1) for recipe in pruning_peer.RECIPES},
}


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    stock: Architecture
    folder: Path  # of its table
    scratch: Path

    @classmethod
    def of(cls, data: Path, weights: str, imgsz: int, device: str, folder: Path, scratch: Path) -> Bench:
        """The dataset in `data` has the name of the table's folder."""
        options = TrainingOptions(data=prepared(folder.name, data, scratch), weights=[weights])
        inputs = Inputs.resolve(options, ["yolo11n"], choose_device(device), Observer())
        folder.mkdir(parents=True, exist_ok=True)
        return cls(inputs, Architecture(model="yolo11n", imgsz=Size(imgsz, imgsz)), folder, scratch)

    def job(self, architecture: Architecture, steps: float, seed: int) -> Job:
        data = TrainingData.decoded(self.inputs.dataset, architecture.imgsz, self.scratch)
        epochs = math.ceil(steps * architecture.recipe.batch / self.inputs.images)
        return self.inputs.job(architecture, data, epochs, seed)

    def learn_table(self, meter: Meter, speedup: float) -> None:
        """Learn it as `train` does."""
        [whole], slowdown = meter.calibrate([stock := self.stock]), meter.ultralytics_slowdown(stock)
        search = TableSearch(stock, meter, whole.latency_ms, whole.latency_ms * slowdown / speedup)
        fit(run := search.run(self.inputs, self.job(stock, 1, 0).data, file := self.scratch / "run.safetensors"))
        (self.folder / "pruned.yaml").write_text(search.choose(run.goal, file, Observer()).to_yaml())

    def time_all(self, meter: Meter) -> None:
        """Also find the smallest stock input, square or not, that is no faster than the pruned network."""
        squares = [Size(side, side) for side in range(2 * STRIDE, max(self.stock.imgsz) + 1, STRIDE)]
        sizes = dict.fromkeys([*squares, *(size.fitted(self.inputs.aspect) for size in squares)])
        stock, smaller = self.stock, [replace(self.stock, imgsz=size) for size in sizes]
        meter.calibrate([stock])
        costs, _ = meter.measure_again([stock, read_architecture(self.folder / "pruned.yaml"), *smaller], stock)
        whole, ours, *others = (cost.latency_ms for cost in costs)
        small_ms, small = min(
            (pair for pair in zip(others, smaller, strict=True) if pair[0] >= ours), key=itemgetter(0)
        )
        (self.folder / "small.yaml").write_text(small.to_yaml())
        latency = {
            "stock": whole,
            "pruned": ours,
            "small": small_ms,
            "export": whole * meter.ultralytics_slowdown(stock),
        }
        (self.folder / "latency.json").write_text(json.dumps(latency | {"on": str(meter.target)}, indent=2) + "\n")

    def networks(self, speedup: float) -> dict[str, Architecture]:
        for name, step in {
            "pruned.yaml": partial(self.learn_table, speedup=speedup),
            "latency.json": self.time_all,
        }.items():
            if not (self.folder / name).exists():
                step(Meter(runtime_for(CPU), len(self.inputs.dataset.classes), Observer()))
        learnt = {name: read_architecture(self.folder / f"{name}.yaml") for name in ("pruned", "small")}
        return learnt | {"stock": self.stock}

    def train(self, rows: list[str], steps: int, seeds: int, speedup: float, workers: int | None) -> None:
        networks, done = self.networks(speedup), {(run["row"], run["seed"]) for run in runs_in(self.folder)}
        wanted = [(row, seed) for seed in range(1, seeds + 1) for row in rows if (row, seed) not in done]
        jobs = [(row, self.job(networks[ROWS[row][0]], steps * ROWS[row][1], seed)) for row, seed in wanted]
        with local_workers(partial(scored, self.inputs.dataset.source), workers) as pool:
            for index, result in outcomes(pool, jobs):
                row, job = jobs[index]
                run = {"row": row, "seed": job.seed, "steps": job.steps, "seconds": round(result.seconds)}
                with (self.folder / "runs.jsonl").open("a") as table:
                    print(json.dumps(run | result.metrics | {"on": training_label(job.device)}), file=table)


def scored(data: Path, work: tuple[str, Job], on_progress: OnProgress) -> JobResult:
    (row, job), start, extra = work, time.process_time(), {}
    if row.startswith("Torch-Pruning"):
        network, extra["latency_share"] = pruning_peer.fit(job, row.partition(", ")[2], on_progress)
    else:
        network = fit(job, on_progress)
    seconds, size = time.process_time() - start, job.architecture.imgsz
    test = CachedImages(read_dataset(data).splits["test"], size, job.data.val.file.with_name(f"test-{size}.rgb"))
    scores = {"val": score(network, job), "test": score(network, replace(job, data=replace(job.data, val=test)))}
    return JobResult({split: round(metrics["map"], 3) for split, metrics in scores.items()} | extra, seconds)


def runs_in(folder: Path) -> list[dict]:
    file = folder / "runs.jsonl"
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def _print(folder: Path) -> None:
    latency, runs = json.loads((folder / "latency.json").read_text()), runs_in(folder)
    stock = {run["seed"]: run["test"] for run in runs if run["row"] == "stock"}
    print(f"{folder.name}: Ultralytics' export takes {latency['export']:.2f} ms on {latency['on']}")
    print(f"{'':<42}{'seeds':>6}{'speed-up':>9}{'val':>7}{'test':>7}  test - stock")
    for row, (network, _) in ROWS.items():
        if own := [run for run in runs if run["row"] == row]:
            val, test = (Estimate([run[split] for run in own]).mean for split in ("val", "test"))
            ms = latency[network] * Estimate([run.get("latency_share", 1) for run in own]).mean
            gain = Estimate([run["test"] - stock[run["seed"]] for run in own if run["seed"] in stock] or [math.nan])
            interval = " [{:+.1f}, {:+.1f}]".format(*gain.interval) if gain.interval else ""
            print(
                f"{row:<42}{len(own):6}{latency['export'] / ms:9.2f}{val:7.1f}{test:7.1f}  {gain.mean:+.1f}{interval}"
            )


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--data", type=Path, help="The folder that holds the datasets with these names.")
@click.option("--weights", help="A pretrained YOLO11n.")
@click.option("--imgsz", default=160, show_default=True)
@click.option("--steps", default=1200, show_default=True)
@click.option("--seeds", default=3, show_default=True)
@click.option("--speedup", default=2.0, show_default=True, help="Over Ultralytics' export.")
@click.option("--row", "rows", multiple=True, type=click.Choice(list(ROWS)), help="[default: all]")
@click.option("--device", default="cpu", show_default=True, help="To train on. Latency is the CPU's.")
@click.option("--workers", type=int)
@click.option("--tables", type=Path, default=Path(__file__).with_name("pruning_tables"))
def main(names, data, weights, imgsz, steps, seeds, speedup, rows, device, workers, tables) -> None:
    for name in names or sorted(folder.name for folder in tables.iterdir()):
        with tempfile.TemporaryDirectory() as scratch, on_threads(1):
            if weights:
                bench = Bench.of(data, weights, imgsz, device, tables / name, Path(scratch))
                bench.train(rows or ROWS, steps, seeds, speedup, workers)
        _print(tables / name)


if __name__ == "__main__":
    import pruning  # workers do not run the main script, so they must find its functions in a module

    pruning.main()
