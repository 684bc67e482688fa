"""Gaussian processes over candidates' traits."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Kernel, Matern, WhiteKernel

# Coordinates by name. One that is left out is zero, which is how a conditional choice is absent.
Traits = Mapping[str, float]


def traits_of(choices: Mapping[str, float | str], weight: float = 1.0) -> dict[str, float]:
    """Doubling a number is as large a step as changing a word."""
    numbers = {name: weight * math.log2(value) for name, value in choices.items() if not isinstance(value, str)}
    return numbers | {f"{name}={value}": weight / 2**0.5 for name, value in choices.items() if isinstance(value, str)}


def coordinates(traits: Sequence[Traits]) -> np.ndarray:
    matrix = DictVectorizer(sparse=False).fit_transform(traits)
    return matrix - matrix.mean(0)


class ScoreModel:
    """A trend in each coordinate, a smooth rest, and seed noise. The bounds keep a fit to few points sensible."""

    def __init__(self, points: np.ndarray, scores: np.ndarray) -> None:
        self.points, self._middle, self._spread = points, scores.mean(), scores.std() or 1.0
        self._scaled = (scores - self._middle) / self._spread
        kernel = (
            ConstantKernel(0.2, (0.02, 3)) * DotProduct(1, "fixed")
            + ConstantKernel(0.5, (0.1, 10)) * Matern(3, (1.5, 15), nu=2.5)
            + WhiteKernel(0.03, (1e-4, 0.5))
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._fitted = GaussianProcessRegressor(kernel).fit(points, self._scaled)

    def predict(self, wanted: np.ndarray, pending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """True scores and their deviations, once the pending trials have come out as expected."""
        process = self._fitted
        signal, noise = process.kernel_.k1, process.kernel_.k2.noise_level
        expected = process.predict(pending) if len(pending) else ()
        known = np.vstack((self.points, pending)), np.concatenate((self._scaled, expected))
        mean, deviation = posterior(signal, noise, *known, wanted)
        return self._middle + self._spread * mean, self._spread * deviation


def posterior(
    kernel: Kernel, noise: float, points: np.ndarray, values: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(points, values)
    mean, deviation = process.predict(wanted, return_std=True)
    return mean, deviation + 1e-9
