"""All that a training needs to go on from an epoch's end, exactly as if it had never stopped."""

import json
import time
from pathlib import Path

from safetensors import SafetensorError, safe_open

from nasyolo.data.augment import Batches
from nasyolo.models.folder import load_tensors, save_tensors
from nasyolo.training.trainer import Trainer
from nasyolo.utils.errors import InputError

# Where epochs are so short that saving after each would take more than this share of the time, some are passed over.
MOST_SHARE = 0.05


class ResumeCheckpoint:
    def __init__(self, file: Path) -> None:
        self.file, self._not_before = file, 0.0
        self.losses: list[tuple[int, float]] = []  # each with the steps taken by then

    @property
    def taken(self) -> int:
        return int(self._facts()["taken"]) if self.file.exists() else 0

    def restore(self, trainer: Trainer, batches: Batches) -> None:
        if self.file.exists():
            trainer.restore(load_tensors(self.file), self.taken)
            batches.restore(json.loads(self._facts()["batches"]))
            self.losses = json.loads(self._facts()["losses"])

    def save(self, trainer: Trainer, batches: Batches) -> None:
        if (start := time.monotonic()) >= self._not_before or trainer.taken == trainer.schedule.last:
            trainer.weights()  # raises if they diverged, so that the last sound state stays
            facts = {"taken": trainer.taken, "batches": batches.state(), "losses": self.losses}
            save_tensors(trainer.state(), self.file, {name: json.dumps(value) for name, value in facts.items()})
            self._not_before = start + (time.monotonic() - start) / MOST_SHARE

    def _facts(self) -> dict[str, str]:
        try:
            with safe_open(self.file, "pt") as file:
                return dict(file.metadata())
        except SafetensorError:
            raise InputError(f"{self.file} is damaged. Delete it to train from the start.") from None
