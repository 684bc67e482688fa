"""Runs the user's own timing command on an ONNX file, and reads the milliseconds that it prints."""

import hashlib
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

from nasyolo.utils.errors import RunError
from nasyolo.utils.files import quoted
from nasyolo.utils.observer import Observer, duration

PLACEHOLDER = "{onnx}"
# The pauses before each further attempt, in seconds.
PAUSES = (2, 15)
SHOWN_LINES = 20


@dataclass(frozen=True)
class LatencyCommand:
    text: str
    timeout: float

    @property
    def name(self) -> str:
        """Return a name for reports. It hides the command's text, which may hold a password."""
        return f"latency command {hashlib.sha256(self.text.strip().encode()).hexdigest()[:8]}"

    def time(self, graph: bytes, observer: Observer) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "candidate.onnx")).write_bytes(graph)
            for pause in PAUSES:
                try:
                    return self._attempt(file)
                except RunError as error:
                    observer.notice(f"{str(error).splitlines()[0]} Trying again in {pause} s.")
                    time.sleep(pause)
            return self._attempt(file)

    def _attempt(self, file: Path) -> float:
        line = self.text if PLACEHOLDER in self.text else f"{self.text} {PLACEHOLDER}"
        # Output goes to files, because a child that outlives the command (ssh has one) would keep a pipe open.
        with (out := file.with_name("out")).open("wb") as stdout, (err := file.with_name("err")).open("wb") as stderr:
            status = _run(line.replace(PLACEHOLDER, quoted(file)), self.timeout, stdout, stderr)
        printed, errors = (log.read_text(errors="replace").strip().splitlines() for log in (out, err))
        # The whole line must match, so that `3,5`, `3.5 s` or `p95` is never misread.
        last = printed and re.fullmatch(r"(?:\D*[:= ])?(\d*\.?\d+(?:e[-+]?\d+)?) ?(?:ms)?", printed[-1].strip())
        if status == 0 and last and float(last[1]) > 0:
            return float(last[1])
        problem = {
            None: f"took over {duration(self.timeout)} (--latency-timeout)",
            0: "did not end with a line of just the milliseconds, such as `3.2`",
        }.get(status, f"ended with status {status}")
        shown = [*printed[-SHOWN_LINES:], *errors[-SHOWN_LINES:]]
        raise RunError("\n  ".join([f"The latency command {problem}.", *shown]))


def _run(line: str, timeout: float, out: IO[bytes], err: IO[bytes]) -> int | None:
    """Return the command's exit status, or None if it timed out."""
    process = subprocess.Popen(line, shell=True, stdin=DEVNULL, stdout=out, stderr=err, start_new_session=True)
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            with suppress(OSError):
                process.kill() if os.name == "nt" else os.killpg(process.pid, signal.SIGKILL)
            process.wait()
