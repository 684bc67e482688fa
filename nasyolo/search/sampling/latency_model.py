"""Predicts latency from a study's own timings. It only screens proposals: nothing reported comes from it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

from nasyolo.families.activations import RELU
from nasyolo.search.sampling.features import shape_features
from nasyolo.search.sampling.gaussian_process import Features, Posterior, coordinates
from nasyolo.space import Architecture

# First guesses, which the timings correct: latency grows with these powers, and by these logarithms.
POWERS = {"pixels": 0.9, "width": 1.1, "head_width": 0.35, "depth": 0.2}
LEVELS = {2: 0.6, 3: 0.4, 4: 0.3, 5: 0.3}
BLOCK = 0.02
DEPLOYMENT = {RELU: -0.15, "int8": -0.35}
KERNEL = ConstantKernel(0.15**2) * DotProduct(5) + ConstantKernel(0.12**2) * Matern(2, nu=2.5)
TIMING_NOISE = 0.02


def predict_latencies(
    measured: Iterable[tuple[Architecture, float]], wanted: Sequence[Architecture]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted milliseconds, and the deviations of their logarithms. Pruning is left out."""
    known = {form: ms for form, ms in measured if not form.is_pruned}
    everything = [*known, *wanted]
    points, guesses = coordinates(list(map(_features, everything))), np.array(list(map(_guess, everything)))
    errors = np.log(list(known.values())) - guesses[: len(known)]
    model = Posterior(KERNEL, TIMING_NOISE**2, points[: len(known)], errors - errors.mean(), points[len(known) :])
    return np.exp(guesses[len(known) :] + errors.mean() + model.mean), np.hypot(model.deviation(), TIMING_NOISE)


def _guess(architecture: Architecture) -> float:
    sizes = {"pixels": architecture.imgsz.pixels, **vars(architecture.shape)}
    growth = sum(power * math.log(sizes[name]) for name, power in POWERS.items())
    return (
        growth
        + sum(LEVELS[level] for level in architecture.shape.levels.detecting)
        + BLOCK * len(architecture.attention)
        + sum(DEPLOYMENT.get(choice or "", 0) for choice in (architecture.activation, architecture.precision))
    )


def _features(architecture: Architecture) -> Features:
    blocks = Counter(name for _, block in architecture.attention for name in (block.name, str(block)))
    return {
        **shape_features(architecture),
        f"scale of {architecture.model}": 3.0,
        f"{architecture.activation} in {architecture.precision}": 0.7,
        **{name: 0.15 * count for name, count in blocks.items()},
        **{f"{site}={block.name}": 0.1 for site, block in architecture.attention},
    }
