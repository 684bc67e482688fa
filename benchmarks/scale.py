"""How a search and a training gain from more workers. With no PART, all that the given folders allow. Linux.

\b
workers      real trials on one core and on two, locally and through Ray
search       the same for a whole search of very short trials, locally
busy         how busy the driver keeps 64 workers
regret       what 8 workers at once cost the sampler
distributed  `train` in one process and in two
cost         an estimate for 1, 8 and 64 devices, from a step measured here
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from loopback import loopback_cluster
from scale_busy import show_busy
from scale_cost import show_cost
from scale_regret import show_regret
from scipy import stats

from nasyolo.search.plan import DEFAULT_TRIALS
from nasyolo.search.prefetch import OPENING_TRIALS

FOLDER = click.Path(exists=True, resolve_path=True, path_type=Path)
PARTS = ("workers", "search", "busy", "regret", "distributed", "cost")
SPACE = "model: yolo11n\nimgsz: 96x128\nattention: {neck.out.*: [none, se, eca, lka, triplet]}"
MODEL = "model: yolo11n\nimgsz: 96x128"
CORES = sorted(os.sched_getaffinity(0))[:2]


def nasyolo(cores: list[int], command: str, text: str, *options: object, **environment: str) -> list[tuple[float, str]]:
    """The lines that it printed, each with the seconds since it was started."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "space.yaml").write_text(text)
        pinned = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "nasyolo", command, "space.yaml"]
        start, words = time.perf_counter(), [*pinned, "--weights", "none", *map(str, options)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(words, cwd=scratch, env=os.environ | environment, text=True, **streams) as running:
            lines = [(time.perf_counter() - start, line) for line in running.stdout]
    if running.returncode:
        sys.exit("".join(line for _, line in lines))
    return lines


def show_workers(data: Path, trials: int = 6, epochs: int = 12) -> None:
    def per_hour(cores: list[int], *options: object, **environment: str) -> float:
        """From the printing of the plan, so with the workers' start and the decoding of the images."""
        usual = "--data", data, "--seeds", trials, "--epochs", epochs, "--device", "cpu"
        lines = nasyolo(cores, "ablate", MODEL, *usual, *options, **environment)
        return 3600 * trials / (lines[-1][0] - next(seconds for seconds, line in lines if line.startswith("Time ")))

    def through_ray(cores: list[int]) -> float:
        with loopback_cluster() as cluster:
            for core in cores:
                cluster.add(f"node{core}", core=core)
            return per_hour(cores, "--ray", cluster.address, **cluster.environment)

    for name, run in (("locally", per_hour), ("through Ray", through_ray)):
        _compare(name, run(CORES[:1]), run(CORES))


def show_search(data: Path) -> None:
    def per_hour(cores: list[int]) -> tuple[float, float]:
        lines = nasyolo(cores, "search", SPACE, "--data", data, "--budget-ms", 99, "--confirm", 0, "--device", "cpu")
        screened: dict[str, float] = {}
        for seconds, line in lines:
            if match := re.match(r"(trial \d+): .* mAP after", line):
                screened.setdefault(match[1], seconds)
        later = list(screened.values())[OPENING_TRIALS:]
        return 3600 * DEFAULT_TRIALS / lines[-1][0], 3600 * (len(later) - 1) / (later[-1] - later[0])

    for row in zip(("a whole search", "its screening"), per_hour(CORES[:1]), per_hour(CORES), strict=True):
        _compare(*row)


def _compare(name: str, one: float, two: float) -> None:
    print(f"{name}: {one:.0f} trials an hour with one worker, {two:.0f} with two: {two / one:.2f} times", flush=True)


def show_distributed(data: Path, seeds: int = 5, epochs: int = 25) -> None:
    scores = {}
    for device in ("cpu", "cpu,cpu"):
        options = "--data", data, "--epochs", epochs, "--device", device, "--json"
        runs = [nasyolo(CORES, "train", MODEL, *options, "--seed", seed) for seed in range(seeds)]
        printed = ("".join(line for _, line in lines) for lines in runs)
        maps = scores[device] = [json.loads(text[text.index("\n{\n") :])["map"] for text in printed]
        seconds = statistics.fmean(lines[-1][0] for lines in runs)
        print(
            f"--device {device}: mAP {statistics.fmean(maps):.1f} ± {statistics.stdev(maps):.1f}, {seconds:.0f} s",
            flush=True,
        )
    low, high = stats.ttest_rel(scores["cpu,cpu"], scores["cpu"]).confidence_interval()
    print(f"two less one, paired by seed: {(low + high) / 2:+.1f} [{low:+.1f}, {high:+.1f}]")


@click.command(help=__doc__)
@click.argument("parts", metavar="[PART]...", nargs=-1, type=click.Choice(PARTS))
@click.option("--data", type=FOLDER, help="A dataset, for `workers`, `search` and `distributed`.")
@click.option("--tables", type=FOLDER, help="A folder of replay tables, for `regret`.")
@click.option("--trials", default=1200, show_default=True, help="For `busy`.")
@click.option("--seeds", default=24, show_default=True, help="For `regret`.")
def main(parts: tuple[str, ...], data: Path | None, tables: Path | None, trials: int, seeds: int) -> None:
    possible = {"workers": data, "search": data, "busy": True, "regret": tables, "distributed": data, "cost": True}
    if lacking := [part for part in parts if not possible[part]]:
        raise click.UsageError(f"`{lacking[0]}` needs --{'tables' if lacking[0] == 'regret' else 'data'}.")
    parts = parts or tuple(filter(possible.get, PARTS))
    if "workers" in parts:
        show_workers(data)
    if "search" in parts:
        show_search(data)
    if "busy" in parts:
        show_busy(64, 60, trials)
    for table in sorted(tables.glob("*.csv")) if "regret" in parts else ():
        show_regret(table, 8, seeds)
    if "distributed" in parts:
        show_distributed(data)
    if "cost" in parts:
        show_cost()


if __name__ == "__main__":
    main()
