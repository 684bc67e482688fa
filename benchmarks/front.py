"""A search at half the best stock model's latency, against that model and against the stock curve.

Without --data it reports from the tables in front_tables. With it, it first runs whatever they lack.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from front_data import prepared
from front_plot import Panel, draw
from front_runs import Bench, Run
from front_search import search

from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.report.columns import signed
from nasyolo.space import Architecture, architecture_from_dict
from nasyolo.space.describe import describe, headline
from nasyolo.study.intervals import Estimate
from nasyolo.utils.files import cache_folder, write_text
from nasyolo.utils.observer import Observer

HERE = Path(__file__).parent
# A square input of one of these datasets holds the same image with more padding, except where the images differ.
STOCK = {
    "bccd": dict.fromkeys(("yolo11n", "yolox-nano"), ("96x128", "160x192", "192x256", "256x320")),
    "hit-uav": {"yolo11n": ("160x192", "224x256", "256x320"), "yolox-nano": ("160x192", "256x320")},
    "aquarium": {"yolo11n": ("160x128", "224x192", "256x192", "320x256", "320")},
}
PRETRAINED, REPEATED, LONGER = "aquarium", "hit-uav", 3
SEEDS = (1, 2, 3)
DISTILLED_SEEDS = {"bccd": SEEDS, "hit-uav": SEEDS[:1]}
NEAR_BEST, MARGIN = 1.0, 5.0


@dataclass(frozen=True)
class Comparison:
    bench: Bench

    @property
    def stock(self) -> list[Architecture]:
        sizes = STOCK[self.bench.name]
        return [architecture_from_dict({"model": model, "imgsz": size}) for model in sizes for size in sizes[model]]

    @property
    def reference(self) -> Architecture:
        """Chosen on the validation split."""
        scores = {arch: self.bench.results[Run(arch)]["val"] for arch in self.stock}
        return min((arch for arch in scores if scores[arch] >= max(scores.values()) - NEAR_BEST), key=self.latency)

    @property
    def front(self) -> list[Architecture]:
        """One faster point of the search's front, and the winner."""
        found = json.loads(self.bench.file("search.json").read_text())["front"]
        return [architecture_from_dict(found[len(found) // 3]), self.winner]

    @property
    def winner(self) -> Architecture:
        return architecture_from_dict(json.loads(self.bench.file("search.json").read_text())["winner"])

    @property
    def rival(self) -> Architecture:
        """The best stock point within the search's budget."""
        fitting = (arch for arch in self.stock if self.latency(arch) <= self.latency(self.reference) / 2)
        return max(fitting, key=lambda arch: self.bench.results[Run(arch)]["val"])

    def latency(self, architecture: Architecture) -> float:
        return self._latencies[describe(architecture)]

    def time(self, architectures: Sequence[Architecture]) -> None:
        """All in one interleaved timing, which is taken again whenever one is missing from it."""
        if not all(describe(arch) in self._latencies for arch in architectures):
            inputs = self.bench.inputs
            costs = Meter(runtime_for(inputs.device), len(inputs.dataset.classes), Observer()).calibrate(architectures)
            timings = {describe(arch): round(c.latency_ms, 3) for arch, c in zip(architectures, costs, strict=True)}
            write_text(self.bench.file("latency.json"), json.dumps(timings, indent=1))

    def run(self, studies: Path) -> None:
        bench = self.bench
        bench.train([Run(arch) for arch in self.stock])
        self.time(self.stock)
        if not bench.file("search.json").exists():
            search(bench, self.latency(self.reference) / 2, studies)
        self.time([*self.stock, *self.front])
        bench.train([Run(arch) for arch in self.front])
        pair = self.reference, self.winner
        longer = [Run(arch, length=LONGER) for arch in (*pair, self.rival) if bench.name == REPEATED]
        bench.train([*longer, *(Run(arch, seed) for arch in pair for seed in SEEDS)])
        distilled = [Run(self.winner, seed, distilled=True) for seed in DISTILLED_SEEDS.get(bench.name, ())]
        bench.train(distilled, teacher=Run(self.reference))

    def scores(self, architecture: Architecture, length: int = 1, *, distilled: bool = False) -> dict[int, float]:
        results, runs = self.bench.results, (Run(architecture, seed, length, distilled) for seed in SEEDS)
        return {run.seed: results[run]["test"] for run in runs if run in results}

    @property
    def curve(self) -> list[tuple[float, float]]:
        """The stock points that nothing faster outscores, on the test split."""
        points = sorted((self.latency(arch), self.scores(arch)[1]) for arch in self.stock)
        return [(ms, score) for ms, score in points if score == max(other for at, other in points if at <= ms)]

    def report(self) -> None:
        winner, reference = self.winner, self.reference
        ms, (latencies, curve) = self.latency(winner), zip(*self.curve, strict=True)
        on_curve = float(np.interp(math.log(ms), np.log(latencies), curve))
        scores = list(self.scores(winner).values())
        above, share = Estimate([score - on_curve for score in scores]), ms / self.latency(reference)
        click.echo(f"{self.bench.name}\n  reference  {headline(reference)}, {self.latency(reference):.2f} ms")
        click.echo(f"  winner     {describe(winner)}, {ms:.2f} ms, {share:.2f} of the reference's")
        for length in (1, LONGER):
            self._compare(f"{length}× the steps", self.scores(winner, length), self.scores(reference, length))
            rival = f"{headline(self.rival)} ({self.latency(self.rival):.2f} ms)"
            self._compare(f"  against {rival}", self.scores(winner, length), self.scores(self.rival, length))
        self._compare("distilled, against not", self.scores(winner, distilled=True), self.scores(winner))
        click.echo(
            f"  stock curve at the winner's latency: {on_curve:.1f}; winner {signed(above.mean, above.interval)}"
        )
        matches = share <= 0.5 and np.mean(scores) >= np.mean(list(self.scores(reference).values()))
        click.echo(f"  the reference's mAP at half its latency: {matches}; {MARGIN:g} above: {above.mean >= MARGIN}")

    def panel(self) -> Panel:
        def spread(arch: Architecture) -> tuple[float, list[float]]:
            return self.latency(arch), list(self.scores(arch).values())

        stock = [(arch.model, self.latency(arch), self.scores(arch)[1]) for arch in self.stock]
        ours = [spread(arch) for arch in self.front if self.scores(arch)]
        title = self.bench.name + (", pretrained" if self.bench.name == PRETRAINED else ", from scratch")
        return Panel(title, stock, self.curve, spread(self.reference), ours)

    @property
    def _latencies(self) -> dict[str, float]:
        file = self.bench.file("latency.json")
        return json.loads(file.read_text()) if file.exists() else {}

    def _compare(self, label: str, first: dict[int, float], second: dict[int, float]) -> None:
        if seeds := [seed for seed in first if seed in second]:
            both = (Estimate([scores[seed] for seed in seeds]) for scores in (first, second))
            gain = Estimate([first[seed] - second[seed] for seed in seeds])
            means = " against ".join(f"{e.mean:.1f}" + (f" ± {e.deviation:.1f}" if e.deviation else "") for e in both)
            click.echo(
                f"  {label}, {len(seeds)} seed{'s' * (len(seeds) > 1)}: {means}, {signed(gain.mean, gain.interval)}"
            )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(STOCK)))
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder that holds the datasets.")
@click.option("--weights", default="coco", help=f"YOLO11n's COCO weights, for {PRETRAINED}.")
@click.option("--batch", default=8, show_default=True, help="Another needs its own --tables.")
@click.option("--tables", type=click.Path(path_type=Path), default=HERE / "front_tables")
@click.option("--studies", type=click.Path(path_type=Path), default=HERE.parent / "studies")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the fronts in this SVG or PNG file.")
def main(
    names: Sequence[str], data: Path | None, weights: str, batch: int, tables: Path, studies: Path, plot: Path | None
) -> None:
    comparisons, work = [], cache_folder("front-benchmark") / tables.name
    for name in names or STOCK:
        source = prepared(name, data, work) if data else Path()
        start = weights if name == PRETRAINED else "none"
        comparisons.append(Comparison(Bench(name, source, start, tuple(STOCK[name]), batch, tables, work)))
        if data:
            tables.mkdir(exist_ok=True)
            comparisons[-1].run(studies)
        comparisons[-1].report()
    if plot:
        draw([comparison.panel() for comparison in comparisons], plot)


if __name__ == "__main__":
    main()
