"""Compiles a function with Numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    # Full fastmath could drop a NaN, and so hide a diverged training.
    options = {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # neither the install nor the home folder can be written to
        return njit(function, **options)
