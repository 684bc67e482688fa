"""Gaussian processes over candidates' features."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Kernel, WhiteKernel
from sklearn.preprocessing import scale

# In deviations of the scores: how far above the best one the scale ends.
HEADROOM = 2
TREND, LENGTH_SCALE, NOISE = 0.1, 8, 0.002
# The prior's scales for the logarithms of the trend, the RBF's variance, its length scale and the noise.
PRIOR_SCALES = np.array([1.5, 1, 0.5, 2.5])
# This many scores are enough to fit those four. The cost of fitting grows with the cube of their number.
MAX_FITTED = 250

# Coordinates by name. One that is left out is zero, which is how a conditional choice is absent.
Features = Mapping[str, float]


def encode(choices: Mapping[str, float | str], weight: float = 1.0) -> dict[str, float]:
    """Encode numbers by their logarithm and words as one-hot. Doubling a number is as far as changing a word."""
    numbers = {name: weight * math.log2(value) for name, value in choices.items() if not isinstance(value, str)}
    return numbers | {f"{name}={value}": weight / 2**0.5 for name, value in choices.items() if isinstance(value, str)}


def coordinates(features: Sequence[Features]) -> np.ndarray:
    matrix = DictVectorizer(sparse=False).fit_transform(features)
    return matrix - matrix.mean(0)


def score_model(points: np.ndarray, scores: Mapping[int, float]) -> Posterior:
    """Fit a linear trend, an RBF kernel and seed noise to the scores of the points at those indices.

    It works on a scale that stretches the high scores, which level off and are the ones to tell apart.
    """
    raw = np.array(list(scores.values()))
    known, scaled = points[list(scores)], scale(-np.log(raw.max() - raw + HEADROOM * (raw.std() or 1.0)))
    kernel = ConstantKernel(TREND) * DotProduct(3, "fixed") + ConstantKernel(1) * RBF(LENGTH_SCALE) + WhiteKernel(NOISE)
    some = slice(None, None, math.ceil(len(raw) / MAX_FITTED))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = (
            GaussianProcessRegressor(kernel, optimizer=_maximum_a_posteriori).fit(known[some], scaled[some]).kernel_
        )
    return Posterior(fitted.k1, fitted.k2.noise_level, known, scaled, points)


def _maximum_a_posteriori(loss: Callable[..., Any], usual: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Find the MAP hyperparameters, since few scores say little about them.

    The prior has Student's heavy tails. A Gaussian one would keep the model smooth across a cliff in the scores.
    """

    def with_prior(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), away = loss(logarithms), (logarithms - usual) / PRIOR_SCALES
        return value + 1.5 * np.log1p(away**2 / 2).sum(), gradient + 3 * away / (2 + away**2) / PRIOR_SCALES

    found = minimize(with_prior, usual, jac=True, bounds=bounds, tol=1e-4)
    return found.x, found.fun


class Posterior:
    """A GP posterior at the wanted points. scikit-learn's would factorise everything again for each pending trial."""

    def __init__(self, kernel: Kernel, noise: float, known: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> None:
        self._kernel, self._noise, self._wanted = kernel, noise, wanted
        factor = cholesky(kernel(known) + noise * np.eye(len(known)), lower=True)
        self._explained = solve_triangular(factor, kernel(known, wanted), lower=True)
        self.mean: np.ndarray = solve_triangular(factor, values, lower=True) @ self._explained
        self._variance = kernel.diag(wanted) - np.square(self._explained).sum(0)

    def deviation(self, pending: Sequence[int] = ()) -> np.ndarray:
        """Return the deviation once the points at these indices have been measured too (the kriging believer)."""
        variance, rows = self._variance, list(pending)
        if rows:
            shared = self._kernel(self._wanted[rows], self._wanted) - self._explained[:, rows].T @ self._explained
            factor = cholesky(shared[:, rows] + self._noise * np.eye(len(rows)), lower=True)
            variance = variance - np.square(solve_triangular(factor, shared, lower=True)).sum(0)
        return np.sqrt(variance.clip(0)) + 1e-9
