"""The search of `front.py`, run through the command line as a user would, and kept as a reference study."""

import json
import math
import shlex
import subprocess
import sys
from pathlib import Path

from front_runs import Bench

from nasyolo.utils.files import write_text

TRIALS = {"bccd": 16, "hit-uav": 24, "aquarium": 16}
PROXY_STEPS = 200


def search(bench: Bench, budget: float, studies: Path) -> None:
    """Confirmation is left out, because the benchmark trains the winner on fresh seeds itself."""
    folder, budget = bench.work / f"{bench.name}-search", math.floor(100 * budget) / 100
    folder.mkdir(parents=True, exist_ok=True)
    # By these names, so that the commands and the report hold no path of this machine.
    weights = "none" if bench.weights == "none" else f"{bench.models[0]}.pt"
    for name, target in ((bench.name, bench.data), (weights, Path(bench.inputs.weights.get(bench.models[0], "")))):
        if name != "none" and not (folder / name).exists():
            (folder / name).symlink_to(target)
    if (begun := folder / "study/study.json").exists():
        budget = json.loads(begun.read_text())["settings"]["budget_ms"]
    shared = f"--data {bench.name} --budget-ms {budget:g}"
    models = "".join(f" --model {model}" for model in bench.models if len(bench.models) == 1)
    init = f"init {shared}{models} --out space.yaml"
    command = (
        f"search space.yaml {shared} --weights {weights} --batch {bench.batch} --trials {TRIALS[bench.name]} "
        f"--proxy-epochs {bench.epochs(PROXY_STEPS)} --confirm 0 --study study"
    )

    def run(line: str) -> str:
        arguments = [sys.executable, "-m", "nasyolo", *shlex.split(line)]
        return subprocess.run(arguments, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

    if not (folder / "space.yaml").exists():
        run(init)
    report = "\n".join(line.rstrip() for line in run(command).splitlines())
    write_text(studies / bench.name / "space.yaml", (folder / "space.yaml").read_text())
    write_text(studies / bench.name / "commands.sh", f"nasyolo {init}\nnasyolo {command}\n")
    write_text(studies / bench.name / "report.txt", report + "\n")
    result = json.loads(run("report study --format json"))
    front = sorted((trial for trial in result["trials"] if trial["on_front"]), key=lambda trial: trial["latency_ms"])
    kept = {"budget_ms": budget, "winner": result["trials"][result["best"]]["architecture"]}
    write_text(
        bench.file("search.json"), json.dumps(kept | {"front": [trial["architecture"] for trial in front]}, indent=1)
    )
