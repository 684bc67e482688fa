"""How well a search's short trainings rank architectures, judged by full ones.

With no arguments it prints the figures from the stored tables. With --data it first trains whatever they lack.
"""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch
from proxy_runs import VARIANTS, run_variant
from proxy_truth import SETS, Trialset, draw, train_missing
from scipy.stats import rankdata

from nasyolo.study.intervals import Paired
from nasyolo.training import TrainingOptions
from nasyolo.training.inputs import Inputs
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

RESAMPLES = 4000
# The defaults were chosen on this set alone, so only here are the alternatives run.
CHOOSING_SET = "bccd-mixed"

# Rankings beside what each should match, as arrays of [repeats, architectures].
Pairs = tuple[np.ndarray, np.ndarray]


def spearman(pairs: Pairs, chosen: np.ndarray) -> np.ndarray:
    """For each row of indices in `chosen`, the mean over the repeats."""
    ours, theirs = (rankdata(scores[:, chosen], axis=-1) - (chosen.shape[1] + 1) / 2 for scores in pairs)
    with np.errstate(invalid="ignore"):  # a resample of one architecture has no order
        return ((ours * theirs).sum(-1) / np.sqrt((ours**2).sum(-1) * (theirs**2).sum(-1))).mean(0)


def with_interval(statistic: Callable[[np.ndarray], np.ndarray], size: int) -> str:
    """By resampling the architectures."""
    low, high = np.nanpercentile(
        statistic(np.random.default_rng(0).integers(size, size=(RESAMPLES, size))), [2.5, 97.5]
    )
    return f"{statistic(np.arange(size)[None])[0]:5.2f} [{low:5.2f}, {high:5.2f}]"


def column(rows: list[dict[str, str]], name: str, size: int) -> np.ndarray:
    """[seeds, architectures], with NaN where there is no row."""
    seeds = sorted({row["seed"] for row in rows})
    values = np.full((len(seeds), size), np.nan)
    for row in rows:
        values[seeds.index(row["seed"]), int(row["number"])] = float(row[name])
    return values


def rankings(rows: list[dict[str, str]], variant: str, size: int) -> dict[str, np.ndarray]:
    screening, finishing = ([row for row in rows if row["stage"] == stage] for stage in ("screening", "finishing"))
    first = column(screening, "map", size)
    if not finishing:
        return {variant: first}
    # One that was stopped is taken to gain what the promoted ones gained on average.
    last = column(finishing, "map", size)
    return {
        variant: np.where(np.isnan(last), first + np.nanmean(last - first, 1, keepdims=True), last),
        "  screening alone": first,
        "  scored without averaging": column(screening, "map_unaveraged", size),
        "  without recalibration": column(screening, "map_uncalibrated", size),
        "  validation loss": (loss := -column(screening, "val_loss", size)),
        "  score and loss together": rankdata(first, axis=1) + rankdata(loss, axis=1),
    }


def paired_deviation(scores: np.ndarray) -> float:
    """What a seed does to one architecture's score beyond what it does to all."""
    return Paired(dict(enumerate(scores.T.tolist())), 0).deviation


def clear_pairs(ranking: np.ndarray, seeds: np.ndarray) -> str:
    """How many of the pairs are in order that the truth itself tells apart, by three standard errors."""
    truth = seeds.mean(0)
    apart = truth[:, None] - truth > 3 * paired_deviation(seeds) * np.sqrt(2 / len(seeds))
    right = (ranking[:, :, None] > ranking[:, None])[:, apart]
    return f"{right.mean():4.0%} of {apart.sum()} clear pairs" if apart.any() else "no clear pair"


def report(trialset: Trialset) -> None:
    size, runs = trialset.size, trialset.read("truth")
    seeds = column(runs, "map", size)
    truth, full_steps = seeds.mean(0, keepdims=True), int(runs[0]["steps"])
    unpaired = np.sqrt(seeds.var(0, ddof=1).mean())
    print(f"\n{trialset.name}: mAP {truth.min():.1f} to {truth.max():.1f}, seed deviation {unpaired:.2f}")

    def line(name: str, pairs: Pairs, remark: str = "") -> None:
        print(f"{name:<28}{with_interval(lambda chosen: spearman(pairs, chosen), size)}  {remark}".rstrip())

    flops = np.array([[float(row["gflops"]) for row in trialset.read("architectures")]]), truth
    line(
        "one full training", (seeds, (seeds.sum(0) - seeds) / (len(seeds) - 1)), f"noise {paired_deviation(seeds):.2f}"
    )
    line("FLOPs", flops, clear_pairs(flops[0], seeds))
    for variant in VARIANTS:
        if not (rows := [row for row in trialset.read("proxies") if row["variant"] == variant]):
            continue
        repeats = len({row["seed"] for row in rows})
        steps = sum(int(row["steps"]) for row in rows) / repeats / size / full_steps
        scoring = sum(float(row["scoring_seconds"]) for row in rows) / sum(float(row["seconds"]) for row in rows)
        for name, ranking in rankings(rows, variant, size).items():
            cost = f"{steps:.1%} of the steps, {steps * (1 + scoring):.1%} with scoring; {repeats} seeds"
            noise = f"noise {paired_deviation(ranking):.2f}  " if repeats > 1 and "loss" not in name else ""
            line(name, (ranking, truth), f"{clear_pairs(ranking, seeds)}  {noise}" + cost * (name == variant))
            if name == "default":
                lead = with_interval(
                    lambda chosen, ranked=ranking: spearman((ranked, truth), chosen) - spearman(flops, chosen), size
                )
                print(f"{'  less FLOPs':<28}{lead}")


def fill(trialset: Trialset, inputs: Inputs) -> None:
    torch.set_num_threads(1)
    draw(trialset, inputs)
    train_missing(trialset, inputs)
    done = {(row["variant"], int(row["seed"])) for row in trialset.read("proxies")}
    for variant in VARIANTS if trialset.name == CHOOSING_SET else ["default"]:
        for seed in VARIANTS[variant].seeds:
            if (variant, seed) not in done:
                run_variant(trialset, inputs, variant, seed, usable_cores())


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder with bccd and aquarium in it.")
@click.option("--weights", default="coco", show_default=True, help="YOLO11n's, for aquarium.")
def main(data: Path | None, weights: str) -> None:
    for trialset in SETS.values():
        if data:
            name = trialset.name.partition("-")[0]
            options = TrainingOptions(data=data / name, weights=["none" if name == "bccd" else weights], device="cpu")
            fill(trialset, Inputs.resolve(options, trialset.space.models, CPU, Observer()))
        report(trialset)


if __name__ == "__main__":
    main()
