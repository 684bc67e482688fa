"""The ground truth that `proxy.py` judges by: full trainings of a fixed set of architectures."""

import csv
import json
import math
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pools import local_workers, outcomes

from nasyolo.data.cache import TrainingData
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.space import Architecture, Space, architecture_from_dict, read_space
from nasyolo.training.inputs import Inputs
from nasyolo.utils.observer import Observer

TABLES = Path(__file__).with_name("proxy_tables")
FULL_STEPS = 600


@dataclass(frozen=True)
class Trialset:
    name: str
    size: int
    seeds: int
    # The stock model and size that is the fast end of the set's factor of two in latency.
    floor: str

    @property
    def space(self) -> Space:
        return read_space(TABLES / f"{self.name}.yaml")

    def read(self, table: str) -> list[dict[str, str]]:
        file = TABLES / f"{self.name}.{table}.csv"
        return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []

    def append(self, table: str, **row: object) -> None:
        file = TABLES / f"{self.name}.{table}.csv"
        is_new = not file.exists()
        with file.open("a", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows([list(row)] * is_new + [list(row.values())])

    @property
    def architectures(self) -> list[Architecture]:
        return [architecture_from_dict(json.loads(row["architecture"])) for row in self.read("architectures")]


SETS = {
    trialset.name: trialset
    for trialset in (
        Trialset("bccd-mixed", 16, 3, "yolo11n 64"),
        Trialset("bccd-attention", 8, 3, "yolo11n 64x96"),
        Trialset("aquarium-mixed", 12, 2, "yolo11n 96"),
    )
}


def full_epochs(inputs: Inputs) -> int:
    return math.ceil(FULL_STEPS * 16 / inputs.images)


def draw(trialset: Trialset, inputs: Inputs) -> None:
    """Even draws from the set's space, kept if their latency is in range."""
    space, meter = trialset.space, Meter(runtime_for(inputs.device), len(inputs.dataset.classes), Observer())
    floor = next(form for form in space.stock_forms() if f"{form.model} {form.imgsz}" == trialset.floor)
    [least] = meter.calibrate([floor])
    draws, seen = random.Random(0), set(trialset.architectures)
    while len(trialset.architectures) < trialset.size:
        arch = space.pick(lambda name, options: draws.randrange(len(options)))[1]
        [cost] = meter.measure([arch], floor)
        if arch not in seen and 1 <= cost.latency_ms / least.latency_ms <= 2:
            seen.add(arch)
            trialset.append(
                "architectures",
                latency_ms=round(cost.latency_ms, 3),
                gflops=round(cost.gflops, 5),
                architecture=json.dumps(arch.to_dict()),
            )


def train_missing(trialset: Trialset, inputs: Inputs) -> None:
    done = {(int(row["number"]), int(row["seed"])) for row in trialset.read("truth")}
    architectures = trialset.architectures
    runs = [(n, seed) for seed in range(1, trialset.seeds + 1) for n in range(trialset.size) if (n, seed) not in done]
    with tempfile.TemporaryDirectory() as scratch, local_workers() as workers:
        data = {arch.imgsz: TrainingData.decoded(inputs.dataset, arch.imgsz, Path(scratch)) for arch in architectures}
        jobs = [inputs.job(architectures[n], data[architectures[n].imgsz], full_epochs(inputs), s) for n, s in runs]
        for index, outcome in outcomes(workers, jobs):
            number, seed = runs[index]
            trialset.append(
                "truth",
                number=number,
                seed=seed,
                steps=jobs[index].steps,
                map=round(outcome.metrics["map"], 3),
            )
