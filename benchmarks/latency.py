"""Checks how repeatable latencies are: on a quiet machine, and while another process keeps a core busy.

It times a model ten times against a reference, and two models up to about 10% apart ten times in separate timings.
Then, on Linux, it times each runtime alone and with two busy processes on its own core.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys

import torch

from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.space import parse_space
from nasyolo.utils.observer import Observer

TIMINGS = 10
STOCK = "model: yolo11n\nimgsz: 128\n"
SITES = ("neck.out.p5", "neck.in.p5", "neck.out.p4", "neck.in.p4", "neck.fuse.p5", "neck.fuse.p4")


def spin() -> None:
    while True:
        pass


def on_a_shared_core(runtime: str) -> None:
    model, cores = parse_space("model: yolo11n\nimgsz: 256").first(), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # which new threads and processes inherit
    meter = Meter(runtime_for(torch.device("cpu"), name=runtime), 3, Observer())
    [quiet] = meter.calibrate([model])
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        [busy] = meter.calibrate([model])
    finally:
        for rival in rivals:
            rival.kill()
        os.sched_setaffinity(0, cores)
    print(f"{runtime}: {quiet.latency_ms:.2f} ms alone, {busy.latency_ms / quiet.latency_ms - 1:+.1%} on a shared core")


def main() -> None:
    torch.set_num_threads(1)
    runtime, reference = runtime_for(torch.device("cpu")), parse_space("model: yolo11n\nimgsz: 96").first()
    meter = Meter(runtime, 3, Observer())
    [known] = meter.calibrate([reference])

    def timed(architecture) -> float:
        """Time the architecture in a new session, as a search first times a candidate."""
        fresh = Meter(runtime, 3, Observer())
        fresh.remember([(reference, known)])
        return fresh.measure([architecture], reference)[0].latency_ms / known.latency_ms

    faster, *others = (
        parse_space(f"{STOCK}attention: {dict.fromkeys(SITES[:count], 'lka')}").first() for count in range(len(SITES))
    )
    costs = dict(zip([faster, *others], meter.measure([faster, *others], reference), strict=True))
    slower = min(others, key=lambda other: abs(costs[other].latency_ms / costs[faster].latency_ms - 1.1))
    load = multiprocessing.get_context("spawn").Process(target=spin, daemon=True)
    for condition in ("quiet", "loaded"):
        if condition == "loaded":
            load.start()
        fast, slow = zip(*((timed(faster), timed(slower)) for _ in range(TIMINGS)), strict=True)
        print(
            f"{condition:<7} ten timings span {max(fast) / min(fast) - 1:.1%}; a model "
            f"{statistics.median(slow) / statistics.median(fast) - 1:.1%} slower keeps its place in "
            f"{sum(a < b for a in fast for b in slow)} of {TIMINGS**2} pairings"
        )
    load.kill()
    for name in ("onnxruntime", "openvino", "torch") if sys.platform == "linux" else ():
        on_a_shared_core(name)


if __name__ == "__main__":
    main()
