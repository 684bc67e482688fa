"""Computes BatchNorm and an activation in one CPU kernel forward and one backward, in half the time that torch takes.

The activation is a blend: `relu` is the share of ReLU in it, and the rest is SiLU.

Features come flat with the channels last, as float32 or as the bits of bfloat16. Values for each channel are repeated
over a span of several pixels, so that the inner loops fill the vector registers however few channels there are.
"""

from typing import Any

import numpy as np
from numpy import float32, int32, ndarray, uint16, uint32

from nasyolo.utils.jit import kernel

MIN_SPAN = 256
# This polynomial gives 2^x between -1/2 and 1/2 to about 1e-7. The highest power comes first.
EXP2 = tuple(map(float32, np.polyfit(_x := np.cos(np.linspace(0, np.pi, 99)) / 2, 2**_x, 5)))


@kernel
def _sigmoid(x: float32) -> float32:
    """Compute the sigmoid without the C library's exp, which would keep the loops from being vectorised."""
    power = min(max(x * float32(-1 / np.log(2)), float32(-60)), float32(60))
    whole = np.rint(power)
    fraction, polynomial = power - whole, float32(0)
    for coefficient in EXP2:
        polynomial = polynomial * fraction + coefficient
    return float32(1) / (float32(1) + polynomial * int32(int32(int32(whole) + 127) << 23).view(float32))


@kernel
def _load(row: ndarray, i: int) -> Any:
    if isinstance(row[i], uint16):  # type: ignore[misc]  # Numba decides this as it compiles
        return uint32(uint32(row[i]) << 16).view(float32)
    return float32(row[i])


@kernel
def _store(row: ndarray, i: int, value: float32) -> None:
    if isinstance(row[i], uint16):  # type: ignore[misc]
        row[i] = uint32(float32(value).view(uint32) + uint32(0x8000)) >> 16
    else:
        row[i] = value


@kernel
def _tile(values: ndarray) -> ndarray:
    span = np.empty((-(-MIN_SPAN // len(values)), len(values)), float32)
    for pixel in span:
        pixel[:] = values
    return span.ravel()


@kernel
def forward(
    x: ndarray, y: ndarray, weight: ndarray, bias: ndarray, eps: float, relu: float32
) -> tuple[ndarray, ndarray]:
    """Fill y, and return each channel's mean and variance."""
    channels, span = len(weight), len(_tile(weight))
    sums, squares = np.zeros(span), np.zeros(span)
    for start in range(0, len(x), span):
        row = x[start : start + span]
        for i in range(len(row)):
            value = np.float64(_load(row, i))
            sums[i] += value
            squares[i] += value * value
    mean = sums.reshape(-1, channels).sum(0) * channels / len(x)
    variance = np.maximum(0, squares.reshape(-1, channels).sum(0) * channels / len(x) - mean * mean)
    centre, scale, shift = _tile(mean), _tile(weight / np.sqrt(variance + eps)), _tile(bias)
    for start in range(0, len(x), span):
        row, out = x[start : start + span], y[start : start + span]
        for i in range(len(row)):
            normal = (_load(row, i) - centre[i]) * scale[i] + shift[i]
            gate = _sigmoid(normal) if relu < 1 else float32(0)
            _store(out, i, normal * (gate + relu * (float32(normal > 0) - gate)))
    return mean, variance


@kernel
def track(running_mean: ndarray, running_var: ndarray, mean: ndarray, var: ndarray, count: int, share: float) -> None:
    running_mean += share * (mean - running_mean)
    running_var += share * (var * count / max(1, count - 1) - running_var)


@kernel
def backward(
    x: ndarray,
    dy: ndarray,
    dx: ndarray,
    weight: ndarray,
    bias: ndarray,
    eps: float,
    relu: float32,
    mean: ndarray,
    variance: ndarray,
) -> tuple[ndarray, ndarray]:
    """Fill dx, and return the gradients of the weight and the bias."""
    channels, inverse = len(weight), 1 / np.sqrt(variance + eps)
    centre, scale, shift = _tile(mean), _tile(weight * inverse), _tile(bias)
    span = len(scale)
    sums, products = np.zeros(span, float32), np.zeros(span, float32)
    for start in range(0, len(x), span):
        row, incoming, out = x[start : start + span], dy[start : start + span], dx[start : start + span]
        for i in range(len(row)):
            centred = _load(row, i) - centre[i]
            normal = centred * scale[i] + shift[i]
            gate = _sigmoid(normal) if relu < 1 else float32(0)
            smooth = gate * (float32(1) + normal * (float32(1) - gate))
            slope = _load(incoming, i) * (smooth + relu * (float32(normal > 0) - smooth))
            _store(out, i, slope)
            sums[i] += slope
            products[i] += slope * centred
    bias_grad, weight_grad = sums.reshape(-1, channels).sum(0), products.reshape(-1, channels).sum(0) * inverse
    level, tilt = _tile(bias_grad * (channels / len(x))), _tile(weight_grad * inverse * (channels / len(x)))
    for start in range(0, len(x), span):
        row, out = x[start : start + span], dx[start : start + span]
        for i in range(len(row)):
            _store(out, i, (_load(out, i) - level[i] - (_load(row, i) - centre[i]) * tilt[i]) * scale[i])
    return weight_grad.astype(float32), bias_grad
