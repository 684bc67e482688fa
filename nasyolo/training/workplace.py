"""A model's folder while it is being trained. One process holds it, and the same training may take it up again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nasyolo.errors import InputError
from nasyolo.files import held, is_held, is_taken, numbered, read_text, remove_drafts, write_text
from nasyolo.training.savepoint import Savepoint

UNFINISHED, IDENTITY, IMAGES = ".unfinished", "training.json", "images"
# Of the files in that folder.
FORMAT = 1


@dataclass(frozen=True)
class Workplace:
    out: Path
    identity: dict[str, Any]  # all that the result depends on, by the names that the user knows

    @classmethod
    def find(cls, out: Path | None, usual: Path, identity: dict[str, Any]) -> Workplace:
        identity = identity | {"the version of nasyolo": FORMAT}
        if out:
            cls(out, identity).require_free()
            return cls(out, identity)
        begun = (cls(scratch.parent, identity) for scratch in sorted(usual.parent.glob(f"*/{UNFINISHED}")))
        if same := next((p for p in begun if p.out.name.startswith(usual.name) and p._differences() == []), None):
            same.require_free()
            return same
        places = (cls(folder, identity) for folder in numbered(usual))
        return next(p for p in places if not (is_taken(p.out) or p._has_progress or is_held(p.scratch)))

    @property
    def scratch(self) -> Path:
        return self.out / UNFINISHED

    @property
    def images(self) -> Path:
        return self.scratch / IMAGES

    def savepoint(self, whose: str = "model") -> Savepoint:
        return Savepoint(self.scratch / f"{whose}.safetensors")

    def require_free(self) -> None:
        if is_held(self.scratch):
            raise InputError(self._busy)
        self._require_ours()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The model is finished once the block ends well."""
        try:
            with held(self.scratch, self._busy):
                self._require_ours()
                if self._differences() != []:
                    for stale in self.scratch.glob("*.safetensors"):
                        stale.unlink()
                shutil.rmtree(self.images, ignore_errors=True)
                remove_drafts(self.out)
                write_text(self.scratch / IDENTITY, json.dumps(self.identity))
                try:
                    yield
                except BaseException:
                    if not self._has_progress:
                        (self.scratch / IDENTITY).unlink()
                    raise
                finally:
                    shutil.rmtree(self.images, ignore_errors=True)
                (self.scratch / IDENTITY).unlink()
        finally:
            if not (self.scratch / IDENTITY).exists() and not is_held(self.scratch):
                shutil.rmtree(self.scratch, ignore_errors=True)
                with suppress(OSError):
                    self.out.rmdir()  # only if nothing was saved

    @property
    def _busy(self) -> str:
        return f"Another training is running in {self.out}. Wait for it, or give --out another folder."

    @property
    def _has_progress(self) -> bool:
        return any(self.scratch.glob("[!.]*.safetensors"))

    def _differences(self) -> list[str] | None:
        """From the unfinished training that is there, if one is."""
        with suppress(InputError, ValueError):
            stored = json.loads(read_text(self.scratch / IDENTITY))
            return [name for name, value in self.identity.items() if stored.get(name) != value]
        return None

    def _require_ours(self) -> None:
        differences = self._differences()
        if differences and self._has_progress:
            raise InputError(
                f"{self.out} holds an unfinished training that differs in: {', '.join(differences)}. "
                "Repeat its command to resume it, or give --out another folder."
            )
        if differences != [] and is_taken(self.out):
            raise InputError(f"{self.out} already exists and is never overwritten. Give --out a new or empty folder.")
