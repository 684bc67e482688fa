"""Follows a full training: shows its progress and its scores, and keeps its history in a CSV file."""

import csv
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nasyolo.training.job import Job
from nasyolo.utils.files import atomic_write
from nasyolo.utils.observer import Observer


def history_of(job: Job, losses: Sequence[Sequence[float]]) -> list[dict[str, Any]]:
    return [
        {"epoch": job.epochs_in(int(step)), "step": step, "loss": loss, "map": next(iter(scores), None)}
        for step, loss, *scores in losses
    ]


def write_history(file: Path, history: Sequence[dict[str, Any]]) -> None:
    with atomic_write(file) as temporary, temporary.open("w", newline="") as content:
        writer = csv.DictWriter(content, ["epoch", "step", "loss", "map"])
        writer.writeheader()
        writer.writerows(history)


class Reporter:
    """Scores are read from the job's checkpoint, because with several devices other processes train."""

    def __init__(self, job: Job, observer: Observer, prefix: str = "", file: Path | None = None) -> None:
        self.job, self.observer, self.prefix, self.file = job, observer, prefix, file
        self._start, self._resumed_at = time.monotonic(), job.checkpoint.taken if job.checkpoint else 0
        self._shown, self._stamp = self._resumed_at, 0
        if self._resumed_at:
            observer.notice(f"{prefix}Resuming after epoch {job.epochs_in(self._resumed_at)} of {job.epochs}.")

    def __call__(self, step: int, loss: float) -> None:
        job = self.job
        epochs = max(1, job.epochs_in(job.steps))
        epoch = min(epochs, job.epochs_in(step) + 1)
        left = (time.monotonic() - self._start) * (job.steps - step) / (step - self._resumed_at)
        self._follow_checkpoint()
        self.observer.progress(f"{self.prefix}epoch {epoch}/{epochs}, loss {loss:.2f}", step / job.steps, left)

    def _follow_checkpoint(self) -> None:
        checkpoint = self.job.checkpoint
        if (
            not (checkpoint and checkpoint.file.exists())
            or (stamp := checkpoint.file.stat().st_mtime_ns) == self._stamp
        ):
            return
        self._stamp, history = stamp, history_of(self.job, checkpoint.saved_losses)
        if self.file:
            write_history(self.file, history)
        for row in (row for row in history if row["step"] > self._shown and row["map"] is not None):
            self._shown = row["step"]
            self.observer.notice(f"{self.prefix}epoch {row['epoch']}/{self.job.epochs}: {row['map']:.1f} mAP on val")
