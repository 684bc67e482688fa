"""Counts parameters and FLOPs."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import nn

from nasyolo.blocks.layers import folded
from nasyolo.space import Size

# fvcore decorates some losses with torch.jit.script as it loads, and torch no longer has that.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    from fvcore.nn import FlopCountAnalysis
    from fvcore.nn.jit_handles import get_shape


@dataclass(frozen=True)
class Counts:
    params: int
    params_fused: int
    gflops: float


def _per_element(of_output: bool) -> Callable[[Sequence[Any], Sequence[Any]], float]:
    """Return an fvcore handler that counts one operation, which is half a multiply-accumulate, per element."""
    return lambda inputs, outputs: math.prod(get_shape((outputs if of_output else inputs)[0]) or [0]) / 2


# fvcore counts these as free, and they are most of what a gate does.
HANDLERS = {"aten::mul": _per_element(True), "aten::mean": _per_element(False), "aten::amax": _per_element(False)}


def parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def gflops(deployed: nn.Module, size: Size) -> float:
    """Return the GFLOPs for one image. A multiply-accumulate counts as two, as in the YOLO papers."""
    analysis = FlopCountAnalysis(deployed, torch.zeros(1, 3, *size)).set_op_handle(**HANDLERS)
    with warnings.catch_warnings(action="ignore"):
        return 2e-9 * float(analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).total())


def count(network: nn.Module, size: Size) -> Counts:
    deployed = folded(network)
    return Counts(parameters(network), parameters(deployed), gflops(deployed, size))
