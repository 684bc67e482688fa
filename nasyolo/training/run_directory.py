"""A model's folder while it is being trained. One process holds it, and the same training may take it up again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nasyolo.training.resume import ResumeCheckpoint
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import HIDDEN, LOCK, held, is_held, is_taken, numbered, read_text, remove_drafts, write_text

UNFINISHED, IDENTITY, IMAGES = ".unfinished", "training.json", f"{HIDDEN}images"
# Of the files in that folder.
FORMAT, VERSION = 1, "the version of nasyolo"


@dataclass(frozen=True)
class RunDirectory:
    out: Path
    identity: dict[str, Any]  # all that the result depends on, by the names that the user knows

    @classmethod
    def find(cls, out: Path | None, usual: Path, identity: dict[str, Any]) -> RunDirectory:
        identity = identity | {VERSION: FORMAT}
        if out:
            cls(out, identity).require_free()
            return cls(out, identity)
        begun = (cls(scratch.parent, identity) for scratch in sorted(usual.parent.glob(f"*/{UNFINISHED}")))
        if same := next((p for p in begun if p.out.name.startswith(usual.name) and p._differences() == []), None):
            same.require_free()
            return same
        places = (cls(folder, identity) for folder in numbered(usual))
        return next(p for p in places if not (is_taken(p.out) or p._checkpoints or p._is_foreign or is_held(p.scratch)))

    @property
    def scratch(self) -> Path:
        return self.out / UNFINISHED

    @property
    def images(self) -> Path:
        return self.scratch / IMAGES

    def checkpoint(self, whose: str = "model") -> ResumeCheckpoint:
        return ResumeCheckpoint(self.scratch / f"{whose}.safetensors")

    def require_free(self) -> None:
        if is_held(self.scratch):
            raise InputError(self._busy)
        self._require_ours()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The model is finished once the block ends well."""
        was_there = self.out.exists()
        try:
            with held(self.scratch, self._busy):
                self._require_ours()
                self._remove_images()
                remove_drafts(self.out)
                write_text(self.scratch / IDENTITY, json.dumps(self.identity))
                try:
                    yield
                except BaseException:
                    if not self._checkpoints:
                        (self.scratch / IDENTITY).unlink()
                    raise
                finally:
                    self._remove_images()
                for file in (*self._checkpoints, self.scratch / IDENTITY):
                    file.unlink()
        finally:
            if not (self.scratch / IDENTITY).exists() and not is_held(self.scratch):
                with suppress(OSError):  # each folder goes only if it is empty
                    (self.scratch / LOCK).unlink()
                    self.scratch.rmdir()
                    if not was_there:
                        self.out.rmdir()

    def _remove_images(self) -> None:
        shutil.rmtree(self.images, ignore_errors=True)

    @property
    def _busy(self) -> str:
        return f"Another training is running in {self.out}. Wait for it, or give --out another folder."

    @property
    def _checkpoints(self) -> list[Path]:
        return [file for whose in ("model", "teacher") if (file := self.checkpoint(whose).file).exists()]

    @property
    def _is_foreign(self) -> bool:
        """The scratch folder holds files that no training of ours has left."""
        return self._differences() is None and is_taken(self.scratch)

    def _differences(self) -> list[str] | None:
        """From the unfinished training that is there, if one is."""
        with suppress(InputError, ValueError):
            stored = json.loads(read_text(self.scratch / IDENTITY))
            if isinstance(stored, dict) and VERSION in stored:
                return [name for name, value in self.identity.items() if stored.get(name) != value]
        return None

    def _require_ours(self) -> None:
        differences = self._differences()
        if differences and self._checkpoints:
            raise InputError(
                f"{self.out} holds an unfinished training that differs in: {', '.join(differences)}. "
                "Repeat its command to resume it, or give --out another folder."
            )
        if (differences != [] and is_taken(self.out)) or self._is_foreign:
            raise InputError(f"{self.out} already exists and is never overwritten. Give --out a new or empty folder.")
