"""Compares YOLO11n, pruned and in int8, with Ultralytics' fp32 and int8 exports of stock. It scores the ONNX files.

Each training is kept in the table, and is not run again. Without --weights, it only prints the table.
"""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import peer
import torch
from pools import local_workers, outcomes
from pruning import Bench, runs_in

from nasyolo.commands.train_table import TableSearch
from nasyolo.commands.val import score
from nasyolo.data import Dataset, read_dataset
from nasyolo.families.detector import Detector
from nasyolo.families.yolo11.upstream import DetectionModel
from nasyolo.inference.model import load_onnx
from nasyolo.inference.ort import OnnxForward
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.latency.timing import ROUNDS, cpu_clock, interleave, summarise
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Architecture, read_architecture
from nasyolo.study.intervals import Estimate
from nasyolo.training.conversion import Conversion
from nasyolo.training.job import Job, JobResult, OnProgress, fit
from nasyolo.utils.hardware import CPU, on_threads
from nasyolo.utils.observer import Observer

STOCK, THEIRS, THEIRS_INT8 = "stock", "Ultralytics fp32", "Ultralytics int8"
SPLITS = "val", "test"
PRUNING_TABLES = Path(__file__).with_name("pruning_tables")


def ultralytics_exports(network: Detector, job: Job, dataset: Dataset, folder: Path) -> dict[str, bytes]:
    theirs, state = DetectionModel("yolo11n.yaml", nc=network.classes, verbose=False), network.state_dict()
    theirs.load_state_dict({name: state[network.local_name(name)] for name in theirs.state_dict()})
    theirs.names = dict(enumerate(dataset.classes))
    torch.save({"model": theirs.eval(), "train_args": {"task": "detect"}}, folder / "stock.pt")
    data = peer.copy_as_yolo(dataset, folder / "data")
    peer.run_script("peer_export.py", folder, "stock.pt", data, *job.architecture.imgsz)
    return {THEIRS: (folder / "fp32.onnx").read_bytes(), THEIRS_INT8: (folder / "int8.onnx").read_bytes()}


def scored(data: Path, work: tuple[str, Job], on_progress: OnProgress) -> JobResult:
    """Train, write the row's files, and score each on the test split."""
    (row, job), dataset = work, read_dataset(data)
    trained = TrainedModel(job.architecture, job.data.classes, fit(job, on_progress))
    graphs = {f"{row}, float": trained.graph(), f"{row}, int8": Conversion(trained, job.data.train).graph("int8")}
    with tempfile.TemporaryDirectory() as scratch:
        if row == STOCK:
            graphs |= ultralytics_exports(trained.network, job, dataset, Path(scratch))
        scores = {}
        for name, graph in graphs.items():
            trained.export(file := Path(scratch, "scored.onnx"), graph)
            scores[name] = {split: round(score(load_onnx(file), dataset.splits[split])["map"], 3) for split in SPLITS}
    return JobResult(scores, 0)


def network_of(bench: Bench, row: str) -> Architecture:
    """A row such as `relu-4` has that activation, and is pruned until its int8 file is that many times as fast.

    With `-rect`, its input also has the proportions of the images.
    """
    if row == STOCK:
        return bench.stock
    if not (file := bench.folder / f"{row}.yaml").exists():
        activation, speedup, *rect = row.split("-")
        form = replace(bench.stock, activation=activation, precision="int8", rect=bool(rect)).fitted(
            bench.inputs.aspect
        )
        meter = Meter(runtime_for(CPU), len(bench.inputs.dataset.classes), Observer())
        stock, whole = meter.calibrate([bench.stock, form])
        limit = stock.latency_ms * meter.ultralytics_slowdown(bench.stock) / float(speedup)
        search = TableSearch(form, meter, whole.latency_ms, limit)
        fit(run := search.run(bench.inputs, bench.job(form, 1, 0).data, saved := bench.scratch / "run.safetensors"))
        file.write_text(search.choose(run.goal, saved, Observer()).to_yaml())
    return read_architecture(file)


def train(bench: Bench, rows: list[str], steps: int, seeds: int, workers: int | None) -> None:
    done, networks = (
        {(run["row"], run["seed"]) for run in runs_in(bench.folder)},
        {r: network_of(bench, r) for r in rows},
    )
    wanted = [(row, seed) for seed in range(1, seeds + 1) for row in rows if (row, seed) not in done]
    wanted = [(row, seed) for row, seed in wanted if row != STOCK or seed == 1]
    jobs = [(row, bench.job(networks[row], steps, seed)) for row, seed in wanted]
    with local_workers(partial(scored, bench.inputs.dataset.source), workers) as pool:
        for index, result in outcomes(pool, jobs):
            row, job = jobs[index]
            with (bench.folder / "runs.jsonl").open("a") as table:
                print(
                    json.dumps({"row": row, "seed": job.seed, "steps": job.steps, "files": result.metrics}), file=table
                )


def time_all(bench: Bench) -> None:
    """Time every file in one interleaved run. The weights have no say in that, so they are only briefly trained."""
    graphs = {}
    for row in [STOCK, *sorted(file.stem for file in bench.folder.glob("*.yaml"))]:
        job = bench.job(network_of(bench, row), 1, 0)
        trained = TrainedModel(job.architecture, job.data.classes, fit(job))
        graphs[f"{row}, float"] = trained.graph()
        graphs[f"{row}, int8"] = Conversion(trained, job.data.train).graph("int8", may_fine_tune=False)
        if row == STOCK:
            graphs |= ultralytics_exports(trained.network, job, bench.inputs.dataset, bench.scratch)
            fitted = bench.job(replace(bench.stock, rect=True).fitted(bench.inputs.aspect), 1, 0)
            exports = ultralytics_exports(trained.network, fitted, bench.inputs.dataset, bench.scratch)
            graphs[f"{THEIRS}, rect"] = exports[THEIRS]
    forwards, random = [OnnxForward(graph, 1) for graph in graphs.values()], np.random.default_rng(0)
    calls = [partial(run, random.random(run.session.get_inputs()[0].shape, np.float32)) for run in forwards]
    timings = interleave(calls, 5 * ROUNDS, cpu_clock(1))
    files = {
        name: {"ms": round(summarise(rounds)[0], 3), "mb": round(len(graph) / 1e6, 2)}
        for (name, graph), rounds in zip(graphs.items(), timings, strict=True)
    }
    (bench.folder / "latency.json").write_text(json.dumps(files, indent=2) + "\n")


def _print(folder: Path) -> None:
    if not (folder / "latency.json").exists():
        print(f"{folder.name}: its files have not been timed. Run it with --weights and --seeds 0.")
        return
    latency, scores = json.loads((folder / "latency.json").read_text()), {}
    for run in runs_in(folder):
        for name, splits in run["files"].items():
            scores.setdefault(name, {})[run["seed"]] = splits
    # Stock trains there as it does here, so one seed of it is enough here, for the exports.
    stock = {run["seed"]: run["test"] for run in runs_in(PRUNING_TABLES / folder.name) if run["row"] == STOCK}
    print(f"{folder.name}: Ultralytics' fp32 export takes {latency[THEIRS]['ms']:.2f} ms")
    print(f"With the images' proportions, it takes {latency[f'{THEIRS}, rect']['ms']:.2f} ms")
    print(f"{'':<20}{'seeds':>6}{'speed-up':>9}{'MB':>6}{'val':>7}{'test':>7}  test - stock")
    for name, seeds in scores.items():
        val, test = (Estimate([run[split] for run in seeds.values()]).mean for split in SPLITS)
        gain = Estimate([run["test"] - stock[seed] for seed, run in seeds.items()])
        interval = " [{:+.1f}, {:+.1f}]".format(*gain.interval) if gain.interval else ""
        speedup, size = latency[THEIRS]["ms"] / latency[name]["ms"], latency[name]["mb"]
        print(f"{name:<20}{len(seeds):6}{speedup:9.2f}{size:6.1f}{val:7.1f}{test:7.1f}  {gain.mean:+.1f}{interval}")


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--data", type=Path, help="The folder that holds the datasets with these names.")
@click.option("--weights", help="A pretrained YOLO11n.")
@click.option("--imgsz", default=160, show_default=True)
@click.option("--steps", default=1200, show_default=True)
@click.option("--seeds", default=3, show_default=True, help="0 only times the files.")
@click.option("--row", "rows", multiple=True, default=[STOCK, "relu-3", "relu-4"], show_default=True)
@click.option("--time/--no-time", "timed", default=True, help="Timing needs a quiet machine.")
@click.option("--workers", type=int)
@click.option("--tables", type=Path, default=Path(__file__).with_name("deployment_tables"))
def main(names, data, weights, imgsz, steps, seeds, rows, timed, workers, tables) -> None:
    for name in names or sorted(folder.name for folder in tables.iterdir()):
        with tempfile.TemporaryDirectory() as scratch, on_threads(1):
            if weights:
                bench = Bench.of(data, weights, imgsz, "cpu", tables / name, Path(scratch))
                if seeds:
                    train(bench, rows, steps, seeds, workers)
                if timed:
                    time_all(bench)
        if timed:
            _print(tables / name)


if __name__ == "__main__":
    import deployment  # workers do not run the main script, so they must find its functions in a module

    deployment.main()
