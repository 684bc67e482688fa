"""Whether latencies hold: on a quiet machine, and while another process keeps a core busy.

It times a model ten times against a reference, and two models up to about 10% apart ten times in separate timings.
"""

import multiprocessing
import statistics

import torch

from nasyolo.cost.meter import Meter
from nasyolo.cost.runtimes.base import runtime_for
from nasyolo.observer import Observer
from nasyolo.space import parse_space

TIMINGS = 10
STOCK = "model: yolo11n\nimgsz: 128\n"
SITES = ("neck.out.p5", "neck.in.p5", "neck.out.p4", "neck.in.p4", "neck.fuse.p5", "neck.fuse.p4")


def spin() -> None:
    while True:
        pass


def main() -> None:
    torch.set_num_threads(1)
    runtime, reference = runtime_for(torch.device("cpu")), parse_space("model: yolo11n\nimgsz: 96").first()
    meter = Meter(runtime, 3, Observer())
    [known] = meter.calibrate([reference])

    def timed(architecture) -> float:
        """As a search first times a candidate, in a session of its own."""
        fresh = Meter(runtime, 3, Observer())
        fresh.remember([(reference, known)])
        return fresh.measure([architecture], reference)[0].latency_ms / known.latency_ms

    faster, *others = (
        parse_space(f"{STOCK}attention: {dict.fromkeys(SITES[:count], 'lka')}").first() for count in range(len(SITES))
    )
    costs = dict(zip([faster, *others], meter.measure([faster, *others], reference), strict=True))
    slower = min(others, key=lambda each: abs(costs[each].latency_ms / costs[faster].latency_ms - 1.1))
    load = multiprocessing.get_context("spawn").Process(target=spin, daemon=True)
    for condition in ("quiet", "loaded"):
        if condition == "loaded":
            load.start()
        own, other = zip(*((timed(faster), timed(slower)) for _ in range(TIMINGS)), strict=True)
        print(
            f"{condition:<7} ten timings span {max(own) / min(own) - 1:.1%}; a model "
            f"{statistics.median(other) / statistics.median(own) - 1:.1%} slower keeps its place in "
            f"{sum(a < b for a in own for b in other)} of {TIMINGS**2} pairings"
        )


if __name__ == "__main__":
    main()
