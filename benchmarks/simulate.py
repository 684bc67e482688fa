"""How often a search calls seed noise a win, and how often it finds a real one.

The real plan, promotion, confirmation and verdicts run on stand-ins for training and timing. Every candidate
truly equals stock in score and latency, but for one that gains the stated number of noise deviations. That one is
always among those tried, so the sampler makes no difference, and the quickest is used.
"""

import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import click

from nasyolo.commands.search import search as run_search
from nasyolo.data.demo import write_shapes
from nasyolo.executors.pool import WorkerPool
from nasyolo.latency import Cost
from nasyolo.latency.meter import Meter
from nasyolo.latency.timing import Timing
from nasyolo.search import SearchOptions
from nasyolo.search.plan import DEFAULT_TRIALS
from nasyolo.space import Architecture
from nasyolo.study import Study
from nasyolo.training import TrainingOptions
from nasyolo.training.job import JobResult
from nasyolo.utils.files import write_text
from nasyolo.utils.observer import Observer

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, eca, ca, lka, cot, cbam, triplet]}"
STOCK_SCORE, STOCK_MS = 40.0, 2.0
# Deviations: of one training, of what a seed does to every model alike, and of a timing as a share.
NOISE, SEED_EFFECT, TIMING_NOISE = 1.0, 1.0, 0.02
UNUSED_OUTPUTS = ("write_architectures", "export_to_optuna", "mark_latest")


@dataclass
class World:
    seed: int
    gain: float
    met: list = field(default_factory=list)

    def truth(self, architecture: Architecture) -> float:
        """The candidate that gains is one of those that the search trains, at a place that goes with the seed."""
        if architecture.is_stock:
            return STOCK_SCORE
        if architecture.attention not in self.met:
            self.met.append(architecture.attention)
        return STOCK_SCORE + self.gain * NOISE * (self.met.index(architecture.attention) == self.seed % DEFAULT_TRIALS)

    def training(self, job) -> float:
        noise = random.Random(f"{self.seed}/{job.seed}/{job.architecture}/{job.schedule.last}").gauss(0, NOISE)
        return self.truth(job.architecture) + noise + random.Random(f"{self.seed}/{job.seed}").gauss(0, SEED_EFFECT)

    def meter(self) -> type[Meter]:
        draws = random.Random(self.seed)

        class NoisyMeter(Meter):
            def glance(self, architecture):
                return STOCK_MS

            def calibrate(self, architectures):
                return [Cost(STOCK_MS * draws.gauss(1, TIMING_NOISE), STOCK_MS, 1, 1) for _ in architectures]

            def measure(self, architectures, reference):
                return self.calibrate(architectures)

            def measure_again(self, architectures, reference):
                return self.calibrate(architectures), Timing([])

        return NoisyMeter


class InstantWorkers(WorkerPool):
    count = 8

    def __init__(self, world: World) -> None:
        super().__init__()
        self.world = world

    def poll(self, seconds: float = 0) -> Iterator[tuple[object, JobResult]]:
        while self._waiting:
            submission = self._waiting.popleft()
            if submission.job.segment and submission.job.segment.save:
                write_text(submission.job.segment.save, "")
            yield submission.key, JobResult({"map": self.world.training(submission.job)}, 1.0)


def prepare(folder: Path) -> SearchOptions:
    write_shapes(folder / "data", {"train": 8, "val": 2})
    (folder / "space.yaml").write_text(SPACE)
    training = TrainingOptions(data=folder / "data", weights=["none"], device="cpu")
    return SearchOptions(
        space=folder / "space.yaml",
        budget_ms=2 * STOCK_MS,
        workers=InstantWorkers.count,
        sampler="random",
        training=training,
    )


def search(world: World, options: SearchOptions) -> Study:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("nasyolo.latency.meters.Meter", world.meter()),
        mock.patch("nasyolo.executors.local.seconds_per_step", return_value=0.001),
        mock.patch("nasyolo.executors.local.WorkerPool", lambda workers: InstantWorkers(world)),
        mock.patch.multiple("nasyolo.search.runner", **dict.fromkeys(UNUSED_OUTPUTS, mock.DEFAULT)),
    ):
        seeded = replace(options, study=Path(folder), training=replace(options.training, seed=world.seed))
        return run_search(seeded, Observer())


def tally(gain: float, searches: int, options: SearchOptions) -> dict[str, float]:
    """Shares of the searches, and for `score covered` of the confirmed models."""
    counts, scores = Counter[str](), []
    for seed in range(searches):
        world = World(seed + round(1e6 * gain), gain)
        study = search(world, options)
        paired, truths = study.confirmation.paired, [world.truth(trial.architecture) for trial in study.trials]
        counts["false win"] += not study.best.architecture.is_stock and truths[study.best.number] == STOCK_SCORE
        counts["found"] += truths[study.best.number] > STOCK_SCORE
        top = max(study.in_state("complete"), key=study.score_of)
        counts["false win, unconfirmed"] += not top.architecture.is_stock and truths[top.number] == STOCK_SCORE
        counts["all differences covered"] += all(
            paired.interval(n)[0] <= truths[n] - STOCK_SCORE <= paired.interval(n)[1] for n in paired.scores
        )
        spans = {number: study.confirmation.estimate(number).interval for number in paired.scores}
        scores += [low <= truths[number] <= high for number, (low, high) in spans.items()]
    return {name: count / searches for name, count in counts.items()} | {"score covered": sum(scores) / len(scores)}


@click.command(help=__doc__)
@click.option("--searches", default=1000, show_default=True, help="For each gain.")
@click.option("--gain", "gains", type=float, multiple=True, default=(0, 1, 2, 3), show_default=True)
def main(searches: int, gains: tuple[float, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = prepare(Path(folder))
        for gain in gains:
            shares = ", ".join(f"{name} {share:.1%}" for name, share in tally(gain, searches, options).items())
            print(f"gain {gain:g}: {shares}", flush=True)


if __name__ == "__main__":
    main()
