"""nasyolo's command line, which meets a fault at the place that KILL_AT names, in the way that KILL_BY does.

Workers import this file too, so the fault can begin in them.
"""

import os
import pkgutil
import resource
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from nasyolo.executors import process


def _half_written(file: Path, content: bytes) -> bool:
    with file.open("wb") as temporary:
        return bool(temporary.write(content[: len(content) // 2]))


def _half_appended(storage: Any, study: Any) -> bool:
    with (study.folder / "trials.jsonl").open("a") as journal:
        return bool(journal.write('{"trials": [{"number": '))


def _in_commit(dialect: object, connection: Any) -> bool:
    return bool(connection.in_transaction)


# In the order of a search. Each has a function, which of its calls count, and how many of those pass first.
PLACES: dict[str, tuple[str, Callable[..., object], int]] = {
    "first timing": ("nasyolo.latency.meter:Meter.calibrate", lambda *_: True, 0),
    "making the study": ("nasyolo.study.storage:write_text", lambda *_: True, 2),
    "timing candidates": ("nasyolo.search.candidates:add_trial", lambda *_: True, 2),
    "decoding images": ("nasyolo.data.cache:CachedImages._decode", lambda *_: True, 9),
    "screening": ("nasyolo.training.trainer:Trainer.step", lambda self, *_: self.schedule.first, 1),
    "writing a checkpoint": ("pathlib:Path.write_bytes", _half_written, 2),
    "recording a trial": ("nasyolo.study.storage:Storage.save", _half_appended, 4),
    "exporting to Optuna": ("sqlalchemy.engine.default:DefaultDialect.do_commit", _in_commit, 0),
    "finishing": ("nasyolo.training.job:recalibrate", lambda _, job, *rest: job.segment.resume, 0),
    "timing the finalists": ("nasyolo.latency.meter:Meter.measure_again", lambda *_: True, 0),
    "confirming": ("nasyolo.training.job:score", lambda _, job: job.segment is None, 2),
}


def _fill_the_disk(driver: int) -> None:
    for member in (psutil.Process(driver), *psutil.Process(driver).children()):
        member.rlimit(resource.RLIMIT_FSIZE, (0, 0))


WAYS: dict[str, Callable[[int], None]] = {
    "kill -9": lambda driver: os.kill(driver, signal.SIGKILL),
    "Ctrl-C": lambda driver: os.killpg(driver, signal.SIGINT),
    "full disk": _fill_the_disk,
    "SIGTERM to all": lambda driver: os.killpg(driver, signal.SIGTERM),
    "kill -9 to all": lambda driver: os.killpg(driver, signal.SIGKILL),
}


def arm(place: str, way: str) -> None:
    target, counts, passing = PLACES[place]
    owner_name, _, name = target.rpartition("." if "." in target.partition(":")[2] else ":")
    owner, calls = pkgutil.resolve_name(owner_name), []
    sound = getattr(owner, name)

    def trapped(*arguments: Any, **options: Any) -> Any:
        if counts(*arguments):
            calls.append(None)
            if len(calls) == passing + 1:
                WAYS[way](os.getpgrp())
                time.sleep(1)  # so that it lands here
        return sound(*arguments, **options)

    setattr(owner, name, trapped)


def serve(*arguments: Any) -> None:
    """A worker's entry. It imports this module to find it, and that arms the fault."""
    process._main(*arguments)


if __name__ == "__main__":
    import kill_at

    from nasyolo.cli import main

    process._main = kill_at.serve
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    main()
elif "KILL_AT" in os.environ:
    arm(os.environ["KILL_AT"], os.environ["KILL_BY"])
