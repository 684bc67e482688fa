"""What nasyolo costs beside training: starting, reporting a large study, memory in a long search, and large data."""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import click
import peer
import psutil

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.demo import write_shapes
from nasyolo.latency import Cost
from nasyolo.search.candidates import add_trial
from nasyolo.search.sampling.choosers import sample, sparse
from nasyolo.search.sampling.proposer import propose
from nasyolo.space import read_space
from nasyolo.study.records import Run
from nasyolo.study.storage import load_study, open_storage
from nasyolo.utils.errors import InputError

NASYOLO = [sys.executable, "-m", "nasyolo"]
EDGE = Path(__file__).resolve().parents[1] / "spaces/edge.yaml"
SMALL_SPACE = (
    "model: yolo11n\nimgsz: 64\nwidth: [0.25, 0.5, 1.0]\nattention: {neck.out.*: [none, se, triplet, lka, cot]}"
)
# All that `train` does before its first step. A search decodes fewer.
READING = """
import json, pathlib, sys, time
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.space import Size
start = time.perf_counter()
dataset = read_dataset(folder := pathlib.Path(sys.argv[1]))
dataset.fingerprint
read = time.perf_counter()
TrainingData.decoded(dataset, Size(160, 160), folder.with_name("cache"))
print(json.dumps([read - start, time.perf_counter() - read]))
"""


def median_seconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=5))


def command_seconds(*arguments: object) -> float:
    return median_seconds(lambda: subprocess.check_output([*NASYOLO, *map(str, arguments)]))


def megabytes(running: subprocess.Popen) -> Iterator[float]:
    """Resident in it and its children, five times a second until it ends."""
    process = psutil.Process(running.pid)
    while running.poll() is None:
        with suppress(psutil.NoSuchProcess):
            yield sum(member.memory_info().rss for member in (process, *process.children())) / 1e6
        time.sleep(0.2)
    if running.returncode:
        sys.exit(f"{running.args} failed.")


@click.group(help=__doc__)
def main() -> None: ...


@main.command()
def answers() -> None:
    """`--help`, a proposal at 200 trials, and `report` on 1,000, with made-up scores in the recommended space."""
    print(f"--help: {command_seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        study, rng = api.search(EDGE, 5, study=scratch, dry_run=True), random.Random(0)
        space = read_space(EDGE).fitted(study.settings.typical.aspect)
        with open_storage(study, EDGE) as storage:
            for number in range(1000):
                proposal = sample(space, sparse(rng, ()))
                ms = (proposal.architecture.imgsz.pixels * proposal.architecture.shape.width) ** 0.25 / 5
                cost, score = Cost(ms, 1.1 * ms, 10**6, 1), rng.gauss(30 + 2 * ms, 1)
                storage.save(add_trial(storage.study, proposal, cost, space, to_train=True, seed=0))
                run = Run(seed=0, epochs=4, metrics={"map": score, "map50": 1.5 * score, "per_class": {}})
                state = rng.choice(["stopped", "complete"])
                storage.save(storage.study.with_trial(number, state=state, screening=run, **vars(run)))
                if number == 199:
                    seconds = median_seconds(lambda: propose(1, storage.study, space, "nasyolo"))
                    print(f"a proposal at 200 trials: {seconds:.2f} s")
        for name in ("table", "json"):
            print(f"report as {name}, 1,000 trials: {command_seconds('report', scratch, '--format', name):.2f} s")


@main.command()
@click.option("--trials", default=100, show_default=True)
def memory(trials: int) -> None:
    """The most that the driver and its workers hold in each fifth of a real search, on tiny images."""
    with tempfile.TemporaryDirectory() as scratch:
        space, data, study = (Path(scratch, name) for name in ("space.yaml", "data", "study"))
        space.write_text(SMALL_SPACE)
        write_shapes(data, {"train": 32, "val": 8})
        options = ["--data", data, "--weights", "none", "--study", study, "--proxy-epochs", 4, "--confirm", 0]
        command = [*NASYOLO, "search", *map(str, [space, "--budget-ms", 50, "--trials", trials, *options])]
        peaks = [0.0] * 5
        for held in megabytes(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)):
            with suppress(InputError):  # not there yet
                fifth = min(4, 5 * len(load_study(study).scored) // trials)
                peaks[fifth] = max(peaks[fifth], held)
            time.sleep(0.8)
    print("MB in each fifth:", ", ".join(f"{peak:.0f}" for peak in peaks))


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def reading(data: Path) -> None:
    """DATA's training images, repeated to make 5,000 and 50,000."""
    dataset = read_dataset(data)
    for count in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = peer.copy_as_yolo(dataset, Path(scratch, "data")).parent
            images = sorted((folder / "images/train").iterdir())
            for number in range(len(images), count):
                image = images[number % len(images)]
                image.with_stem(str(number)).hardlink_to(image)
                shutil.copyfile(folder / f"labels/train/{image.stem}.txt", folder / f"labels/train/{number}.txt")
            running = subprocess.Popen([sys.executable, "-c", READING, folder], stdout=subprocess.PIPE)
            peak = max(megabytes(running))
            read, decoded = json.loads(running.communicate()[0])
        print(f"{count:,} images: read in {read:.1f} s, decoded in {decoded:.1f} s, {peak:.0f} MB at most")


if __name__ == "__main__":
    main()
