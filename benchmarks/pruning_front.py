"""Compares a front of five sizes from one pruning run with five trainings, each aimed at one of its tables.

The tables are chosen by predicted latency, so nothing is timed but the trainings.
"""

import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from front_data import prepared
from pools import local_workers, outcomes
from pruning import Bench, scored

from nasyolo.models.tensors import load_tensors
from nasyolo.search.channel_tables import OVERSHOOT
from nasyolo.search.rungs import Rungs
from nasyolo.space import Architecture, Size
from nasyolo.training import TrainingOptions
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job
from nasyolo.training.pruning.cost import USUAL_PRICES, CostModel
from nasyolo.training.pruning.snapshots import nearest_snapshot, path_in
from nasyolo.training.pruning.trainer import Goal
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

SHARES = 0.8, 0.7, 0.6, 0.5, 0.4
# The share of a training's steps that a branch takes at most. A search's branches take all that are left.
RECOVERIES = {"as in a search": 1.0, "short recovery": 0.3}
AIMED = "aimed"


def branch(aimed: Job, run: Path, recovery: float) -> Job:
    whole, step = aimed.whole_steps, nearest_snapshot(load_tensors(run), aimed.architecture).steps
    segment = Rungs().branching_at(step, whole).promotion(aimed.architecture.recipe, whole, run, None)
    saved = max(0, segment.last - segment.first - round(recovery * whole))
    return replace(aimed, segment=replace(segment, fork=segment.fork - saved, last=segment.last - saved))


@click.command(help=__doc__)
@click.argument("name")
@click.option("--data", type=Path, required=True, help="The folder that holds the dataset with this name.")
@click.option("--weights", required=True, help="A pretrained YOLO11n.")
@click.option("--steps", default=600, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(name: str, data: Path, weights: str, steps: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, stock = Path(folder), Architecture(model="yolo11n", imgsz=Size(160, 160))
        options = TrainingOptions(data=prepared(name, data, scratch), weights=[weights])
        bench = Bench(inputs := Inputs.resolve(options, ["yolo11n"], CPU, Observer()), stock, scratch, scratch)
        run, file = bench.job(stock, steps, seed), scratch / "run.safetensors"
        segment = Rungs().pruning_run(run.architecture.recipe, run.whole_steps, file)
        run = replace(run, goal=Goal(OVERSHOOT * min(SHARES), USUAL_PRICES), segment=segment)
        with local_workers(partial(scored, inputs.dataset.source)) as pool:
            [(_, trunk)] = outcomes(pool, [("run", run)])
            latencies = CostModel(stock).predict(path := path_in(load_tensors(file), stock))
            jobs = {}
            for share in SHARES:
                table = path[int((latencies <= share * latencies[0]).argmax())]
                jobs[AIMED, share] = aimed = bench.job(stock.with_channels(table), steps, seed)
                jobs |= {(row, share): branch(aimed, file, recovery) for row, recovery in RECOVERIES.items()}
            work = [(row, job) for (row, _), job in jobs.items()]
            results = {list(jobs)[index]: result for index, result in outcomes(pool, work)}
    one_training = statistics.fmean(results[AIMED, share].seconds for share in SHARES)
    print(f"Test mAP at {SHARES} of the latency. One training takes {one_training:.0f} s.")
    for row in (AIMED, *RECOVERIES):
        seconds = sum(results[row, share].seconds for share in SHARES) + trunk.seconds * (row != AIMED)
        scores = " ".join(f"{results[row, share].metrics['test']:5.1f}" for share in SHARES)
        print(f"{row:<16}{scores}  {seconds / one_training:.1f} trainings")


if __name__ == "__main__":
    main()
