"""Times pruned networks: to learn what channels cost on the device, and to find the table that meets a latency."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from nasyolo.families.channels import Widths, prunable
from nasyolo.latency.meter import Meter
from nasyolo.models.tensors import load_tensors
from nasyolo.space import Architecture
from nasyolo.training.pruning.cost import CostModel, Prices
from nasyolo.training.pruning.selection import removals
from nasyolo.training.pruning.snapshots import path_in

# Returns the measured milliseconds of each architecture.
type Timer = Callable[[Sequence[Architecture]], list[float]]

RANDOM_NETWORKS = 7
# A table is accepted between these shares of its latency limit. The margin keeps it within the limit when timed again.
LEAST, MOST = 0.92, 0.975
# So many tables are picked by predicted latency. If all miss, the prediction is poor, and bisection takes over.
PREDICTED_TIMINGS = 3
# A pruning run goes this much further than its lowest limit, since its latencies are only predicted.
OVERSHOOT = 0.95


def timer_of(meter: Meter, reference: Architecture) -> Timer:
    return lambda architectures: [cost.latency_ms for cost in meter.measure(architectures, reference)]


def fit_prices(unpruned: Architecture, timer: Timer) -> Prices:
    """Time networks that are pruned at random, each in other places, and fit the cost model to them."""
    bare = replace(unpruned, attention=(), repvgg=())
    cost, groups, random = CostModel(bare), bare.layout.groups, np.random.default_rng(0)
    tables = [prunable(groups)]
    for share in np.linspace(0.8, 0.25, RANDOM_NETWORKS):
        saliency = {group: random.lognormal(0, 2) * random.random(width) for group, width in groups.items()}
        aim, widths = share * cost.predict([groups])[0], groups
        for _, widths in removals(bare, saliency, cost, {}):
            if cost.predict([widths])[0] <= aim:
                break
        tables.append(prunable(widths))
    return cost.fit(tables, timer([bare.with_channels(table) for table in tables]))


def table_within(limit_ms: float, unpruned: Architecture, run: Path, prices: Prices, timer: Timer) -> Widths:
    """Return a table on the pruning run's path that measures just under the limit, or else the smallest one."""
    path = path_in(load_tensors(run), unpruned)
    predicted, aim = CostModel(unpruned, prices).predict(path), (LEAST + MOST) / 2 * limit_ms
    too_slow, fitting, correction = -1, len(path) - 1, 1.0
    for timings in count():
        if fitting - too_slow < 2:
            break
        index = too_slow + 1 + int(np.abs(correction * predicted[too_slow + 1 : fitting] - aim).argmin())
        index = index if timings < PREDICTED_TIMINGS else (too_slow + fitting) // 2
        [ms] = timer([unpruned.with_channels(path[index])])
        too_slow, fitting = (index, fitting) if ms > MOST * limit_ms else (too_slow, index)
        if LEAST <= ms / limit_ms <= MOST:
            break
        correction = ms / predicted[index]
    return path[fitting]
