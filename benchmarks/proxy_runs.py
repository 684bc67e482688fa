"""Trains a set's architectures as a search would, and in the other ways that were tried beside it."""

import copy
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import torch
from pools import local_workers, outcomes
from proxy_truth import Trialset, full_epochs

from nasyolo.data.augment import UNAUGMENTED, Batches
from nasyolo.data.cache import TrainingData
from nasyolo.families.detector import Detector
from nasyolo.search.rungs import Rungs, nearest_to_front, shortfalls
from nasyolo.space import Architecture, Recipe
from nasyolo.training import length
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job, JobResult, OnProgress, fit, recalibrate, score
from nasyolo.training.trainer import Trainer


@dataclass(frozen=True)
class Variant:
    rungs: Rungs = field(default_factory=Rungs)
    promotes: bool = False
    # The truth's seeds run from 1, so no proxy shares one with it.
    seeds: tuple[int, ...] = (11,)


VARIANTS = {
    "default": Variant(promotes=True, seeds=(11, 12)),
    # About the default's steps, spent evenly and with no parent.
    "no-parent": Variant(Rungs(inherited=0, screened=0.23, decay=0.11)),
}


def scored_every_way(job: Job, on_progress: OnProgress) -> JobResult:
    """As the product scores it, and from the same training in the ways that were tried beside that."""
    start, kept, finish = time.process_time(), {}, Trainer.finish

    def keeping_copies(trainer: Trainer) -> Detector:
        trainer.unfuse()
        kept["last"] = copy.deepcopy(trainer.network)
        kept["averaged"] = copy.deepcopy(finish(trainer))
        return trainer.network

    with mock.patch.object(Trainer, "finish", keeping_copies):
        network = fit(job, on_progress)
    trained = time.process_time()
    # This takes as long as the product's own recalibration, which counts as scoring.
    unaveraged = recalibrate(kept["last"], job)
    recalibrating = time.process_time() - trained
    metrics = {"map": score(network, job)["map"], "scoring_seconds": time.process_time() - trained}
    metrics["map_unaveraged"] = score(unaveraged, job)["map"]
    metrics["map_uncalibrated"] = score(kept["averaged"], job)["map"]
    return JobResult(metrics | {"val_loss": val_loss(network, job)}, trained - start - recalibrating)


@torch.no_grad()
def val_loss(network: Detector, job: Job) -> float:
    batches = Batches(job.data.val, UNAUGMENTED, 16, 0, job.device)
    drawn = (batches.draw(mixing=False) for _ in range(len(job.data.val) // 16))
    return torch.stack([network.loss(network.maps(images), targets) for images, targets in drawn]).mean().item() / 16


def run_variant(trialset: Trialset, inputs: Inputs, name: str, seed: int, workers: int) -> None:
    variant, architectures = VARIANTS[name], trialset.architectures
    rungs, rows = variant.rungs, []
    epochs = inputs.lengths.proxy_epochs(Recipe(epochs=full_epochs(inputs)))
    shape = Recipe(), length.steps_in(epochs, Recipe(), inputs.images)
    with tempfile.TemporaryDirectory() as scratch, local_workers(scored_every_way, workers) as pool:
        folder = Path(scratch)
        data = {arch.imgsz: TrainingData.decoded(inputs.dataset, arch.imgsz, folder) for arch in architectures}

        def job(arch: Architecture) -> Job:
            return inputs.job(arch, data[arch.imgsz], epochs, seed)

        def run(stage: str, jobs: dict[int, Job]) -> dict[int, float]:
            ends = {list(jobs)[index]: outcome for index, outcome in outcomes(pool, list(jobs.values()))}
            for number, end in sorted(ends.items()):
                figures = {key: round(value, 3) for key, value in ({"seconds": end.seconds} | end.metrics).items()}
                rows.append({"stage": stage, "number": number, "steps": jobs[number].steps, **figures})
            return {number: ends[number].metrics["map"] for number in jobs}

        # As in a search, each model's parent is its largest size.
        by_size = sorted(range(len(architectures)), key=lambda number: architectures[number].imgsz.pixels)
        largest = {architectures[number].model: number for number in by_size if rungs.inherited}
        parents = {model: folder / model for model in largest}
        run(
            "parent",
            {
                n: replace(job(architectures[n].stock()), segment=rungs.parent(*shape, parents[model]))
                for model, n in largest.items()
            },
        )
        first_legs = {
            n: replace(job(arch), segment=rungs.screening(*shape, parents.get(arch.model), folder / str(n)))
            for n, arch in enumerate(architectures)
        }
        scores = list(run("screening", first_legs).values())
        if variant.promotes:
            latencies = [float(row["latency_ms"]) for row in trialset.read("architectures")]
            run(
                "finishing",
                {
                    n: replace(first_legs[n], segment=rungs.promotion(*shape, None, folder / str(n)))
                    for n in nearest_to_front(shortfalls(latencies, scores), scores, least=1)
                },
            )
    for row in rows:
        trialset.append("proxies", variant=name, seed=seed, **row)
