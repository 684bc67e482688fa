"""Gaussian processes over candidates' traits."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Kernel, WhiteKernel
from sklearn.preprocessing import scale

# In deviations of the scores: how far above the best one the scale ends.
HEADROOM = 2
TREND, REACH, NOISE = 0.1, 8, 0.002
# The scales of the logarithms of the trend, the rest, its reach and the noise.
LEEWAY = np.array([1.5, 1, 0.5, 2.5])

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
    """A trend in each coordinate, a smooth rest, and seed noise.

    It works on a scale that stretches the high scores, which level off and are the ones to tell apart.
    """

    def __init__(self, points: np.ndarray, scores: np.ndarray) -> None:
        self.points, self._scaled = points, scale(-np.log(scores.max() - scores + HEADROOM * (scores.std() or 1.0)))
        kernel = ConstantKernel(TREND) * DotProduct(3, "fixed") + ConstantKernel(1) * RBF(REACH) + WhiteKernel(NOISE)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._fitted = GaussianProcessRegressor(kernel, optimizer=_most_probable).fit(points, self._scaled)

    def predict(self, wanted: np.ndarray, pending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """True scores on that scale and their deviations, once the pending trials have come out as expected."""
        process = self._fitted
        signal, noise = process.kernel_.k1, process.kernel_.k2.noise_level
        expected = process.predict(pending) if len(pending) else ()
        known = np.vstack((self.points, pending)), np.concatenate((self._scaled, expected))
        return posterior(signal, noise, *known, wanted)


def _most_probable(misfit: Callable[..., Any], usual: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Few scores say little about a kernel's settings, so these are drawn towards the usual ones.

    The pull has Student's heavy tails. A Gaussian one would keep the model smooth across a cliff in the scores.
    """

    def with_prior(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), away = misfit(logarithms), (logarithms - usual) / LEEWAY
        return value + 1.5 * np.log1p(away**2 / 2).sum(), gradient + 3 * away / (2 + away**2) / LEEWAY

    found = minimize(with_prior, usual, jac=True, bounds=bounds, tol=1e-4)
    return found.x, found.fun


def posterior(
    kernel: Kernel, noise: float, points: np.ndarray, values: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(points, values)
    mean, deviation = process.predict(wanted, return_std=True)
    return mean, deviation + 1e-9
