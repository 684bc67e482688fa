"""Gaussian processes over candidates' traits."""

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
TREND, REACH, NOISE = 0.1, 8, 0.002
# The scales of the logarithms of the trend, the rest, its reach and the noise.
LEEWAY = np.array([1.5, 1, 0.5, 2.5])
# Scores enough to settle those four. The cost of doing so grows with their cube.
MOST_FITTED = 250

# Coordinates by name. One that is left out is zero, which is how a conditional choice is absent.
Features = Mapping[str, float]


def encode(choices: Mapping[str, float | str], weight: float = 1.0) -> dict[str, float]:
    """Doubling a number is as large a step as changing a word."""
    numbers = {name: weight * math.log2(value) for name, value in choices.items() if not isinstance(value, str)}
    return numbers | {f"{name}={value}": weight / 2**0.5 for name, value in choices.items() if isinstance(value, str)}


def coordinates(features: Sequence[Features]) -> np.ndarray:
    matrix = DictVectorizer(sparse=False).fit_transform(features)
    return matrix - matrix.mean(0)


def score_model(points: np.ndarray, scores: Mapping[int, float]) -> Posterior:
    """A trend in each coordinate, a smooth rest, and seed noise, fitted to the scores of the points at those indices.

    It works on a scale that stretches the high scores, which level off and are the ones to tell apart.
    """
    raw = np.array(list(scores.values()))
    known, scaled = points[list(scores)], scale(-np.log(raw.max() - raw + HEADROOM * (raw.std() or 1.0)))
    kernel = ConstantKernel(TREND) * DotProduct(3, "fixed") + ConstantKernel(1) * RBF(REACH) + WhiteKernel(NOISE)
    some = slice(None, None, math.ceil(len(raw) / MOST_FITTED))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = GaussianProcessRegressor(kernel, optimizer=_most_probable).fit(known[some], scaled[some]).kernel_
    return Posterior(fitted.k1, fitted.k2.noise_level, known, scaled, points)


def _most_probable(misfit: Callable[..., Any], usual: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """Few scores say little about a kernel's settings, so these are drawn towards the usual ones.

    The pull has Student's heavy tails. A Gaussian one would keep the model smooth across a cliff in the scores.
    """

    def with_prior(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), away = misfit(logarithms), (logarithms - usual) / LEEWAY
        return value + 1.5 * np.log1p(away**2 / 2).sum(), gradient + 3 * away / (2 + away**2) / LEEWAY

    found = minimize(with_prior, usual, jac=True, bounds=bounds, tol=1e-4)
    return found.x, found.fun


class Posterior:
    """At the wanted points. scikit-learn's would factorise everything again for each trial that is pending."""

    def __init__(self, kernel: Kernel, noise: float, known: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> None:
        self._kernel, self._noise, self._wanted = kernel, noise, wanted
        factor = cholesky(kernel(known) + noise * np.eye(len(known)), lower=True)
        self._explained = solve_triangular(factor, kernel(known, wanted), lower=True)
        self.mean: np.ndarray = solve_triangular(factor, values, lower=True) @ self._explained
        self._variance = kernel.diag(wanted) - np.square(self._explained).sum(0)

    def deviation(self, pending: Sequence[int] = ()) -> np.ndarray:
        """Once the wanted points at these indices have been measured too, and have come out as expected."""
        variance, rows = self._variance, list(pending)
        if rows:
            shared = self._kernel(self._wanted[rows], self._wanted) - self._explained[:, rows].T @ self._explained
            factor = cholesky(shared[:, rows] + self._noise * np.eye(len(rows)), lower=True)
            variance = variance - np.square(solve_triangular(factor, shared, lower=True)).sum(0)
        return np.sqrt(variance.clip(0)) + 1e-9
