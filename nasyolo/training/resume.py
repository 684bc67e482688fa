"""Saves a training at the end of an epoch, so that it can resume exactly as if it had never stopped."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from nasyolo.data.augment import Batches
from nasyolo.models.tensors import load_tensors, save_tensors
from nasyolo.training.trainer import Trainer
from nasyolo.utils.errors import InputError

# Saving takes at most this share of the time. If epochs are too short for that, some are not saved.
MAX_SHARE = 0.05


class ResumeCheckpoint:
    def __init__(self, file: Path) -> None:
        self.file, self._not_before = file, 0.0
        self.losses: list[Sequence[float]] = []  # each epoch's step and mean loss, and its mAP if it was scored

    @property
    def taken(self) -> int:
        return self._stored("taken") if self.file.exists() else 0

    @property
    def saved_losses(self) -> list[Sequence[float]]:
        """Those in the file, which another process may be writing."""
        return self._stored("losses") if self.file.exists() else []

    def restore(self, trainer: Trainer, batches: Batches) -> None:
        if self.file.exists():
            trainer.restore(load_tensors(self.file), self.taken)
            batches.restore(self._stored("batches"))
            self.losses = self._stored("losses")

    def save(self, trainer: Trainer, batches: Batches, *, now: bool = False) -> None:
        if (start := time.monotonic()) >= self._not_before or now or trainer.taken == trainer.schedule.last:
            trainer.weights()  # raises if they diverged, so that the last good checkpoint stays
            metadata = {"taken": trainer.taken, "batches": batches.state(), "losses": self.losses}
            save_tensors(trainer.state(), self.file, {name: json.dumps(value) for name, value in metadata.items()})
            self._not_before = start + (time.monotonic() - start) / MAX_SHARE

    def _stored(self, name: str) -> Any:
        try:
            with safe_open(self.file, "pt") as file:
                return json.loads(file.metadata()[name])
        except SafetensorError:
            raise InputError(f"{self.file} is damaged. Delete it to train from the start.") from None
