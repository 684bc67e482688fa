"""Five short real searches, each stopped in eleven places and then finished. Each place meets each of five faults once.

After every stop, no process may be left, and all that the study held or had announced must be there unchanged. Linux.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import click
from kill_at import PLACES, WAYS

from nasyolo.data.demo import write_shapes
from nasyolo.study.storage import load_study

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, lka]}\n"
TRIALS, SEEDS = 4, 2
OPTIONS = f"--budget-ms 99 --data data --weights none --trials {TRIALS} --confirm {SEEDS} --device cpu --workers 1"
LENGTHS = "--proxy-epochs 6 --confirm-epochs 1 --batch 4"
STATUS = {"kill -9": -9, "kill -9 to all": -9, "Ctrl-C": 130, "SIGTERM to all": 130, "full disk": 1}


def search(folder: Path, **fault: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, Path(__file__).with_name("kill_at.py").resolve(), "search", "space.yaml"]
    # The pipes close only once every process that inherited them has ended, so one left running ends in the timeout.
    return subprocess.run(
        [*command, *OPTIONS.split(), *LENGTHS.split()],
        cwd=folder,
        env=os.environ | fault | {"NASYOLO_CACHE": str(folder / "cache")},
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=600,
    )


def results(study: Path) -> dict[tuple[int, object], Any]:
    """Each finished training with its duration, which a repeat would change."""
    found: dict[tuple[int, object], Any] = {}
    for trial in load_study(study).trials if (study / "study.json").exists() else ():
        assert trial.state != "failed", trial.error
        found |= {(trial.number, "screening"): trial.screening} if trial.screening else {}
        found |= {(trial.number, "finishing"): (trial.seconds, trial.metrics)} if trial.state == "complete" else {}
        found |= {(trial.number, run.seed): run for run in trial.runs}
    return found


def torment(folder: Path, turn: int) -> None:
    write_shapes(folder / "data", {"train": 16, "val": 8})
    (folder / "space.yaml").write_text(SPACE)
    study, ways, kept, announced = folder / "studies/space-data", list(WAYS), {}, Counter[str]()
    for index, place in enumerate([*PLACES, None]):
        way = ways[(index + turn) % len(ways)]
        done = search(folder, KILL_AT=place, KILL_BY=way) if place else search(folder)
        assert done.returncode == (STATUS[way] if place else 0), (place, way, done.stderr)
        assert "Traceback" not in done.stderr, done.stderr
        now = results(study)
        announced.update(re.findall(r"^trial \d+.* mAP after .*", done.stderr, re.MULTILINE))
        assert all(now.get(key) == result for key, result in kept.items()), "a result was lost or changed"
        assert announced.total() <= len(now), "a result was announced and then lost, or repeated"
        kept = now
        print(f"{turn + 1}  {place or 'the end':<22}{way if place else '':<16}{len(now):2} results", flush=True)
    final = load_study(study)
    assert sum(not trial.architecture.is_stock for trial in final.scored) == TRIALS
    assert len(final.finals.seeds) == SEEDS and final.is_confirmed(final.best)
    assert list(study.parent.iterdir()) == [study]
    assert {file.name for file in study.rglob(".*")} <= {".lock", ".checkpoints"}
    assert len(list(study.glob(".checkpoints/*"))) == 1, "only the parent is kept"


@click.command(help=__doc__)
@click.argument("turns", nargs=-1, type=click.IntRange(1, len(WAYS)))
def main(turns: tuple[int, ...]) -> None:
    for turn in turns or range(1, len(WAYS) + 1):
        with tempfile.TemporaryDirectory() as scratch:
            torment(Path(scratch), turn - 1)
    print("Nothing was lost or repeated.")


if __name__ == "__main__":
    main()
