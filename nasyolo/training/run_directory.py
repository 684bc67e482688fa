"""Manages a model's folder during training. One process locks it, and only the same training may resume in it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nasyolo.training.resume import ResumeCheckpoint
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import (
    HIDDEN,
    LOCK,
    is_locked,
    is_taken,
    locked,
    numbered,
    read_json_object,
    remove_temporary_files,
    write_text,
)

UNFINISHED, IDENTITY, IMAGES = ".unfinished", "training.json", f"{HIDDEN}images"
# The format of the unfinished files, and its key in the identity.
FORMAT, VERSION = 2, "the version of nasyolo"


class RunDirectory:
    def __init__(self, out: Path, identity: dict[str, Any]) -> None:
        """`identity` holds all that the result depends on, under the names that the user knows."""
        self.out, self.identity = out, identity | {VERSION: FORMAT}
        self.scratch, self.images = out / UNFINISHED, out / UNFINISHED / IMAGES
        self._busy_message = f"Another training is running in {out}. Wait for it, or give --out another folder."

    @classmethod
    def find(cls, out: Path | None, usual: Path, identity: dict[str, Any]) -> RunDirectory:
        """Return `out`, or else the folder where the same training began, or else a free one named like `usual`."""
        begun = (scratch.parent for scratch in sorted(usual.parent.glob(f"*/{UNFINISHED}")))
        namesakes = (cls(folder, identity) for folder in begun if folder.name.startswith(usual.name))
        if run := cls(out, identity) if out else next((run for run in namesakes if run._differences() == []), None):
            if is_locked(run.scratch):
                raise InputError(run._busy_message)
            run._require_usable()
            return run
        runs = (cls(folder, identity) for folder in numbered(usual) if not is_taken(folder))
        return next(run for run in runs if not (run._checkpoints or run._is_foreign or is_locked(run.scratch)))

    def checkpoint(self, role: str = "model") -> ResumeCheckpoint:
        return ResumeCheckpoint(self.scratch / f"{role}.safetensors")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the folder. If the block succeeds, the unfinished files are removed; if it fails, checkpoints stay."""
        existed = self.out.exists()
        try:
            with locked(self.scratch, self._busy_message):
                self._require_usable()
                shutil.rmtree(self.images, ignore_errors=True)
                remove_temporary_files(self.out)
                write_text(self.scratch / IDENTITY, json.dumps(self.identity))
                try:
                    yield
                except BaseException:
                    if not self._checkpoints:
                        (self.scratch / IDENTITY).unlink()
                    raise
                finally:
                    shutil.rmtree(self.images, ignore_errors=True)
                for file in (*self._checkpoints, self.scratch / IDENTITY):
                    file.unlink()
        finally:
            if not (self.scratch / IDENTITY).exists() and not is_locked(self.scratch):
                with suppress(OSError):  # each folder goes only if it is empty
                    (self.scratch / LOCK).unlink()
                    self.scratch.rmdir()
                    if not existed:
                        self.out.rmdir()

    @property
    def _checkpoints(self) -> list[Path]:
        return [file for role in ("model", "teacher", "table") if (file := self.checkpoint(role).file).exists()]

    @property
    def _is_foreign(self) -> bool:
        """Return whether the scratch folder holds files that nasyolo did not write."""
        return self._differences() is None and is_taken(self.scratch)

    def _differences(self) -> list[str] | None:
        """Return the settings in which the folder's unfinished training differs from this one, or None without one."""
        stored = read_json_object(self.scratch / IDENTITY)
        if VERSION not in stored:
            return None
        return [name for name, value in self.identity.items() if stored.get(name) != value]

    def _require_usable(self) -> None:
        differences = self._differences()
        if differences and self._checkpoints:
            raise InputError(
                f"{self.out} holds an unfinished training that differs in: {', '.join(differences)}. "
                "Repeat its command to resume it, or give --out another folder."
            )
        if (differences != [] and is_taken(self.out)) or self._is_foreign:
            raise InputError(f"{self.out} already exists and is never overwritten. Give --out a new or empty folder.")
