"""Speeds up training on a CPU, by running each unit's BatchNorm and activation as one kernel.

The conv is always called as a module, so its hooks, masks and fake quantisation work. The kernel stands in only for
a plain BatchNorm with SiLU or ReLU. That is checked at every call, so a unit may be changed after it was fused.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import _has_any_global_hook

from nasyolo.blocks.layers import ConvNorm
from nasyolo.training import norm_kernels
from nasyolo.training.blend import Blend


def fuse(network: nn.Module) -> Callable[[], None]:
    """Fuse the network's conv, BatchNorm and activation units, and return a function that undoes it."""
    patches = ExitStack()
    unit: Any
    for unit in network.modules():
        if getattr(unit.forward, "__func__", None) is ConvNorm.forward and _relu_share(unit.act) is not None:
            patches.enter_context(patch.object(unit, "forward", partial(_fused_forward, unit)))
            if _is_pointwise(unit.conv):
                patches.enter_context(patch.object(unit.conv, "_conv_forward", _pointwise_conv))
    return patches.close


def _is_pointwise(conv: Any) -> bool:
    is_stock = getattr(type(conv), "_conv_forward", None) is nn.Conv2d._conv_forward
    return is_stock and conv.kernel_size == conv.stride == (1, 1) and conv.padding == (0, 0) and conv.groups == 1


def _pointwise_conv(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # On small maps a matrix product beats the conv library, which rearranges the weights at every call.
    return nn.functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)


def _is_plain(module: nn.Module, expected: type) -> bool:
    hooks = module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks
    return type(module) is expected and not any(hooks) and "forward" not in vars(module)


def _relu_share(act: Any) -> float | None:
    """Return how much of the activation is ReLU, if the rest of it is SiLU."""
    if _is_plain(act, Blend):
        old, new = _relu_share(act.old), _relu_share(act.new)
        return None if old is None or new is None else old + (new - old) * act.share.item()
    return 0.0 if _is_plain(act, nn.SiLU) else 1.0 if _is_plain(act, nn.ReLU) else None


def _fused_forward(unit: Any, x: Tensor) -> Tensor:
    norm, relu = unit.bn, _relu_share(unit.act)
    is_plain = _is_plain(norm, nn.BatchNorm2d) and relu is not None and not _has_any_global_hook()
    if not (is_plain and norm.training and norm.affine and norm.track_running_stats and norm.momentum is not None):
        return type(unit).forward(unit, x)
    pixels = unit.conv(x).permute(0, 2, 3, 1).contiguous()
    return _NormActivation.apply(pixels, norm.weight, norm.bias, norm, relu).permute(0, 3, 1, 2)


class _NormActivation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any, relu: float) -> Tensor:
        y, settings = torch.empty_like(x), (_flat_view(weight), _flat_view(bias), norm.eps, np.float32(relu))
        moments = norm_kernels.forward(_flat_view(x), _flat_view(y), *settings)
        running = _flat_view(norm.running_mean), _flat_view(norm.running_var)
        norm_kernels.track(*running, *moments, x.numel() // len(weight), norm.momentum)
        norm.num_batches_tracked.numpy()[...] += 1
        context.save_for_backward(x)
        context.settings = *settings, *moments
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        [x] = context.saved_tensors
        dx = torch.empty_like(x)
        weight_grad, bias_grad = norm_kernels.backward(*map(_flat_view, (x, dy.contiguous(), dx)), *context.settings)
        return dx, torch.from_numpy(weight_grad), torch.from_numpy(bias_grad), None, None


def _flat_view(tensor: Tensor) -> np.ndarray:
    plain = tensor.detach()
    return (plain.view(torch.uint16) if plain.dtype == torch.bfloat16 else plain).numpy().reshape(-1)
