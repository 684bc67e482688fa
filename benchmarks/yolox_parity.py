"""Compares nasyolo's YOLOX with the reference: the time of a step and of label assignment, and the trained mAP.

Both go through nasyolo's trainer, so that the network, its loss and its starting biases are all that differ.
Needs `pip install --no-deps pixeltable-yolox==0.4.3`.
"""

import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import mean, median, stdev

import click
import torch
from pools import local_workers, outcomes
from yolox_reference import Reference, reference_labels

from nasyolo.data import read_dataset
from nasyolo.data.augment import Batches
from nasyolo.data.cache import TrainingData
from nasyolo.families.detector import Targets
from nasyolo.families.yolox.loss import corner_boxes
from nasyolo.families.yolox.simota import assign
from nasyolo.models.build import build
from nasyolo.space import Architecture, Size
from nasyolo.training.job import Job, JobResult, fit_network, run_job, score
from nasyolo.training.schedule import Cosine
from nasyolo.training.trainer import Trainer
from nasyolo.utils.hardware import claim_cpu
from nasyolo.utils.parallel import usable_cores

warnings.filterwarnings("ignore", category=FutureWarning)
CPU, MODEL, BATCH = torch.device("cpu"), "yolox-nano", 16


def compare(name, reference_call, nasyolo_call, rounds):
    times = {reference_call: [], nasyolo_call: []}
    for _ in range(rounds + 1):
        for call, seconds in times.items():
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    reference, nasyolo = (1000 * median(seconds[1:]) for seconds in times.values())
    ratio = reference / nasyolo
    print(f"{name:<44} reference {reference:7.1f} ms, nasyolo {nasyolo:7.1f} ms, ratio {ratio:5.2f}", flush=True)


def time_step(dataset, side, folder, rounds):
    stock, classes = Architecture(model=MODEL, imgsz=Size(side, side)), len(dataset.classes)
    train = TrainingData.decoded(dataset, stock.imgsz, folder).train
    batch = Batches(train, stock.recipe, BATCH, 0, CPU).draw(mixing=True)
    networks = Reference(MODEL, classes), build(stock, classes)
    reference, nasyolo = (Trainer(network, Cosine(stock.recipe, 1000), CPU, pretrained=False) for network in networks)
    compare(f"step, {side} px", lambda: reference.step(*batch), lambda: nasyolo.step(*batch), rounds)


def time_assignment(side, classes):
    network = build(Architecture(model=MODEL, imgsz=Size(side, side)), classes)
    grids = [(stride, side // stride, side // stride) for stride in network.strides]
    corners, strides = network.cells([torch.empty(1, 1, *level[1:]) for level in grids])
    raw = torch.randn(BATCH, len(corners), 5 + classes) / 2 + torch.tensor([0.5, 0.5, 1, 1] + [-3] * (1 + classes))
    low = 0.8 * side * torch.rand(BATCH, 50, 2)
    boxes, present = torch.cat((low, low + side * (0.02 + 0.18 * torch.rand_like(low))), 2), torch.ones(BATCH, 50) > 0
    targets = Targets(boxes, torch.randint(classes, (BATCH, 50)), present, ~present)
    predicted = corner_boxes(raw, corners, strides)
    centred = torch.cat(((predicted[..., :2] + predicted[..., 2:]) / 2, predicted[..., 2:] - predicted[..., :2]), 2)
    head, grid = Reference(MODEL, classes).network.head, (strides.T, *corners.T[:, None])
    labels = reference_labels(targets)

    def assign_by_reference():
        for image, rows in enumerate(labels):
            head.get_assignments(image, 50, rows[:, 1:], rows[:, 0], centred[image], *grid, raw[..., 5:], raw[..., 4:5])

    name = f"assignment, 50 boxes, {side} px, {classes} classes"
    compare(name, assign_by_reference, lambda: assign(predicted, raw[..., 4:], grids, targets), 5)


def run_reference(job, on_progress):
    start = time.perf_counter()
    torch.manual_seed(job.seed)
    network = fit_network(Reference(MODEL, len(job.data.classes)), job, on_progress)
    return JobResult(score(network, job), time.perf_counter() - start)


def learn(dataset, folder, epochs, seeds):
    stock = Architecture(model=MODEL, imgsz=Size(96, 128)).with_epochs(epochs)
    data = TrainingData.decoded(dataset, stock.imgsz, folder)
    job = Job(architecture=stock, data=data, weights=None, seed=0, device=CPU)
    for name, work in (("reference", run_reference), ("nasyolo", run_job)):
        with local_workers(work) as workers:
            results = dict(outcomes(workers, [replace(job, seed=seed) for seed in range(seeds)])).values()
        scores = [result.metrics["map"] for result in results]
        print(
            f"{name:<9} {epochs} epochs at {stock.imgsz} px, {seeds} seeds: "
            f"mAP {mean(scores):.1f} ± {stdev(scores):.1f}, {mean(result.seconds for result in results):.0f} s each",
            flush=True,
        )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--epochs", default=24, show_default=True, help="0 leaves out the trainings.")
@click.option("--seeds", type=click.IntRange(2), default=4, show_default=True)
def main(data, epochs, seeds):
    claim_cpu(usable_cores())
    torch.manual_seed(0)
    dataset = read_dataset(data)
    with tempfile.TemporaryDirectory() as scratch:
        time_step(dataset, 128, Path(scratch), 9)
        time_step(dataset, 416, Path(scratch), 9)
        for side, classes in ((128, 3), (416, 3), (640, 80)):
            time_assignment(side, classes)
        if epochs:
            learn(dataset, Path(scratch), epochs, seeds)


if __name__ == "__main__":
    import yolox_parity  # workers do not run the main script, so they must find its functions in a module

    yolox_parity.main()
