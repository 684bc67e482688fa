"""Gives a fused checkpoint its BatchNorms back, so that it can train. Its output stays the same."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import batch_norm
from nasyolo.families.detector import Detector

FUSED_BIAS = ".conv.bias"


def with_norms(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Move each fused conv's bias into a BatchNorm that does nothing else."""
    unfused: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if name.endswith(FUSED_BIAS) and tensor.ndim == 1:
            norm = batch_norm(len(tensor))
            state = norm.state_dict() | {"bias": tensor, "running_var": torch.full_like(tensor, 1 - norm.eps)}
            unfused |= {f"{name.removesuffix(FUSED_BIAS)}.bn.{key}": value for key, value in state.items()}
        else:
            unfused[name] = tensor
    return unfused


@torch.no_grad()
def fit_norms(network: Detector, images: Tensor) -> Detector:
    """Give every BatchNorm the statistics of these images, and the scale and shift that undo them.

    Training normalises by each batch's own statistics, which would otherwise change every layer's output.
    """

    def fit(norm: Any, arguments: Sequence[Tensor]) -> None:
        variance, mean = torch.var_mean(arguments[0], (0, 2, 3))
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        norm.bias += gain * (mean - norm.running_mean)
        norm.weight.copy_(gain * (variance + norm.eps).sqrt())
        norm.running_mean, norm.running_var = mean, variance

    with ExitStack() as hooks:
        for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
            hooks.enter_context(norm.register_forward_pre_hook(fit))
        network.to(images.device).eval().maps(images)
    return network.cpu()
