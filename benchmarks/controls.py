"""Runs a search with the default settings on each control and its twin, and prints whether it found the right block."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from control_data import CONTROLS, HEIGHT, RECIPE, WIDTH, write_control

SPACE = f"""
model: yolox-nano
imgsz: {HEIGHT}x{WIDTH}
attention:
  neck.out.*: [none, {{se: {{reduction: [4, 16]}}}}, ca, {{lka: {{kernel: [7, 31]}}}}]
train: {RECIPE}
"""


def search(name: str, twin: bool, seed: int, time: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        data = write_control(name, Path(folder, "data"), twin=twin)
        Path(folder, "space.yaml").write_text(SPACE)
        options = "--data", data, "--weights", "none", "--budget-ms", 100, "--seed", seed, "--time", time
        for command in ("search", "space.yaml", *options), ("report", "--format", "json"):
            arguments = [sys.executable, "-m", "nasyolo", *map(str, command)]
            output = subprocess.run(arguments, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CONTROLS)))
@click.option("--seeds", default=5, show_default=True)
@click.option("--time", default="15m", show_default=True)
@click.option("--twins/--no-twins", default=True, show_default=True)
def main(names: tuple[str, ...], seeds: int, time: str, twins: bool) -> None:
    for name in names or CONTROLS:
        for twin in (False, True)[: 1 + twins]:
            for seed in range(seeds):
                report = search(name, twin, seed, time)
                best = next(trial for trial in report["trials"] if trial["number"] == report["best"])
                blocks = {kind for block in best["architecture"].get("attention", {}).values() for kind in block}
                is_better, has_winner = report["best_basis"] == "better", bool(blocks & set(CONTROLS[name].winners))
                named = [e["name"] for e in report["effects"] if e["score"]["low"] > 0]
                print(
                    f"{name}{' twin' * twin}, seed {seed}: "
                    f"{'right' if (not is_better if twin else is_better and has_winner) else 'WRONG'}. "
                    f"{best['description']}: {best['map']:.1f} mAP, {report['best_basis']}, "
                    f"{best['difference_interval']}. Mattered: {named}. Not settled: {report['not_settled']}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
