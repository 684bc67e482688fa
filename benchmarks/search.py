"""A whole search beside an Optuna script around `YOLO.train()` that gets ten times as long, on the CPU.

The script has its best tuning, one process on each core, trials as long as our longest proxy, and a latency check
before each training. Neither confirms its picks. All their models are then timed alike. Under each of three limits,
each search's pick is retrained by nasyolo on fresh seeds. What a run has finished in --work is not run again.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean

import click
import peer
import torch
from pools import local_workers, outcomes

from nasyolo.data import Dataset, read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.space import Architecture, Recipe, architecture_from_dict
from nasyolo.space.describe import headline
from nasyolo.study import Study
from nasyolo.study.storage import load_study
from nasyolo.training.job import Job
from nasyolo.training.length import Lengths
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

CPU = torch.device("cpu")
SPACE = Path(__file__).with_name("search_space.yaml").resolve()
BUDGET_SHARES, LONGER, FIRST_FRESH_SEED = (1, 0.75, 0.5), 10, 100

# Each model with the score that its search gave it.
Found = dict[Architecture, float]


def search_theirs(dataset: Dataset, budget_ms: float, minutes: float, folder: Path) -> Found:
    if not (folder / "done").exists():
        images = len(dataset.splits["train"])
        epochs = Lengths(images, images).proxy_epochs(Recipe())
        data = peer.copy_as_yolo(dataset, folder / "data")
        train = peer.TUNING | {"data": str(data), "epochs": epochs, "device": "cpu", "project": str(folder)}
        settings = {"space": str(SPACE), "classes": len(dataset.classes), "train": train}
        given = json.dumps(settings | {"budget_ms": budget_ms, "seconds": 60 * minutes})
        with ThreadPoolExecutor(cores := usable_cores()) as threads:
            list(threads.map(lambda seed: peer.run_script("peer_search.py", folder, given, seed), range(cores)))
        (folder / "done").touch()
    rows = map(json.loads, (folder / "trained.jsonl").read_text().splitlines())
    return {architecture_from_dict(content): score for content, score in rows}


def search_ours(dataset: Dataset, budget_ms: float, minutes: float, folder: Path) -> Study:
    if not folder.exists():
        options = ["--data", dataset.source, "--weights", "none", "--device", "cpu", "--confirm", 0, "--study", folder]
        command = ["nasyolo", "search", SPACE, "--budget-ms", budget_ms, "--time", f"{minutes}m", *options]
        subprocess.run([sys.executable, "-m", *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return load_study(folder)


def retrain(models: list[Architecture], dataset: Dataset, epochs: int, seeds: int) -> dict[Architecture, list[float]]:
    with tempfile.TemporaryDirectory() as scratch, local_workers() as workers:
        jobs = []
        for arch in models:
            data = TrainingData.decoded(dataset, arch.imgsz, Path(scratch))
            job = Job(architecture=arch.with_epochs(epochs), data=data, weights=None, seed=0, device=CPU)
            jobs += [replace(job, seed=FIRST_FRESH_SEED + seed) for seed in range(seeds)]
        ends = dict(outcomes(workers, jobs))
    scores = [end.metrics["map"] for _, end in sorted(ends.items())]
    return {arch: scores[index * seeds : (index + 1) * seeds] for index, arch in enumerate(models)}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--work", required=True, type=click.Path(resolve_path=True, path_type=Path), help="A folder for both.")
@click.option("--budget-ms", default=3.0, show_default=True)
@click.option("--minutes", default=6.0, show_default=True, help="For our search.")
@click.option("--epochs", default=24, show_default=True, help="Of each retraining.")
@click.option("--seeds", default=3, show_default=True)
def main(data: Path, work: Path, budget_ms: float, minutes: float, epochs: int, seeds: int) -> None:
    dataset = read_dataset(data)
    theirs = search_theirs(dataset, budget_ms, LONGER * minutes, work / "peer")
    study = search_ours(dataset, budget_ms, minutes, work / "ours")
    searches = {"script": theirs, "nasyolo": {trial.architecture: study.score(trial) for trial in study.compared}}
    print(f"The script trained {len(theirs)} models, and nasyolo {len(study.scored)}.")

    torch.set_num_threads(1)
    meter, everything = Meter(runtime_for(CPU), len(dataset.classes), Observer()), [*theirs, *searches["nasyolo"]]
    meter.remember(study.baseline_costs[:1])  # so that the limits mean what they did in our search
    ms = {arch: meter.measure([arch], study.baseline_costs[0][0])[0].latency_ms for arch in everything}
    picks = {
        (limit, name): max((arch for arch in found if ms[arch] <= limit), key=found.__getitem__, default=None)
        for limit in (share * budget_ms for share in BUDGET_SHARES)
        for name, found in searches.items()
    }
    scores = retrain([arch for arch in dict.fromkeys(picks.values()) if arch], dataset, epochs, seeds)
    for (limit, name), arch in picks.items():
        if arch is None:
            print(f"under {limit:.2f} ms  {name:<8} nothing")
            continue
        runs = ", ".join(f"{score:.1f}" for score in scores[arch])
        print(f"under {limit:.2f} ms  {name:<8} {mean(scores[arch]):.1f} ({runs}), {ms[arch]:.2f} ms, {headline(arch)}")


if __name__ == "__main__":
    main()
