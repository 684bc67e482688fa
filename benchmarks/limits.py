"""The time and memory that each hostile file of the tests takes, in a process of its own, with its imports."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from hostile import CASES

# A child's peak starts at its parent's size, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], capture_output=True).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

for name, (make, _) in CASES.items():
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        command, start = [sys.executable, "-c", MEASURE, sys.executable, "-m", "nasyolo", *make()], time.perf_counter()
        status, kilobytes = map(int, subprocess.check_output(command).split())
        print(
            f"{name:<24} status {status}  {time.perf_counter() - start:4.1f} s  {kilobytes / 1000:4.0f} MB", flush=True
        )
