"""A faster way on a CPU through the conv, BatchNorm and SiLU units that make up most of a detector."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from nasyolo.blocks.layers import ConvNorm
from nasyolo.training import norm_kernels


def fuse(network: nn.Module, kinds: tuple[Any, ...] = (ConvNorm,)) -> Callable[[], None]:
    """For training alone. Returns what undoes it, which must come before the network is copied or evaluated."""
    units = [
        unit
        for unit in network.modules()
        if isinstance(unit, kinds) and isinstance(unit.bn, nn.BatchNorm2d) and isinstance(unit.act, nn.SiLU)
    ]
    for unit in units:
        vars(unit)["forward"] = partial(_through, unit)

    def undo() -> None:
        for unit in units:
            vars(unit).pop("forward", None)

    return undo


def _through(unit: Any, x: Tensor) -> Tensor:
    conv, norm = unit.conv, unit.bn
    # On small maps a plain product beats the conv library, which rearranges the weights at every call.
    if conv.kernel_size == conv.stride == (1, 1) and conv.groups == 1:
        pixels = linear(x.permute(0, 2, 3, 1), conv.weight.flatten(1), conv.bias)
    else:
        pixels = conv(x).permute(0, 2, 3, 1)
    activated: Tensor = _NormSilu.apply(pixels.contiguous(), norm.weight, norm.bias, norm)
    return activated.permute(0, 3, 1, 2)


class _NormSilu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        y, settings = torch.empty_like(x), (_flat(weight), _flat(bias), norm.eps)
        moments = norm_kernels.forward(_flat(x), _flat(y), *settings)
        running = _flat(norm.running_mean), _flat(norm.running_var)
        norm_kernels.track(*running, *moments, x.numel() // len(weight), norm.momentum)
        norm.num_batches_tracked.numpy()[...] += 1
        context.save_for_backward(x)
        context.settings = *settings, *moments
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        [x] = context.saved_tensors
        dx = torch.empty_like(x)
        of_weight, of_bias = norm_kernels.backward(_flat(x), _flat(dy.contiguous()), _flat(dx), *context.settings)
        return dx, torch.from_numpy(of_weight), torch.from_numpy(of_bias), None


def _flat(tensor: Tensor) -> np.ndarray:
    """Shares its memory."""
    plain = tensor.detach()
    return (plain.view(torch.uint16) if plain.dtype == torch.bfloat16 else plain).numpy().reshape(-1)
