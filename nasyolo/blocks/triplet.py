"""Triplet attention: Misra et al., 2021. With `reduction`, a channel gate replaces the spatial one."""

from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import ConvNorm, Gated
from nasyolo.blocks.se import SqueezeExcite

POOLED_AXIS = {"c": 1, "h": 3, "w": 2}


class PlaneGate(Gated):
    """Pools one axis away and weighs the plane of the other two. Broadcasting does the paper's rotations."""

    def __init__(self, pooled_axis: int, kernel: int, norm: str, published: bool) -> None:
        super().__init__(published)
        self.axis = pooled_axis
        self.unit = ConvNorm(2, 1, kernel)
        if norm == "layer":
            # One scale and shift for the whole plane works at any input size.
            self.unit.bn = nn.GroupNorm(1, 1, eps=1e-3)
        self.init_gates("unit.bn")

    def weights(self, x: Tensor) -> Tensor:
        plane = torch.stack((x.amax(self.axis), x.mean(self.axis)), 1)
        return self.gate(self.unit(plane)).squeeze(1).unsqueeze(self.axis)


class Triplet(nn.Module):
    def __init__(
        self,
        channels: int,
        *,
        published: bool,
        kernel: int,
        reduction: int | None,
        norm: str,
        warmup_epochs: float,
        branches: str,
    ) -> None:
        super().__init__()
        self.published, self.warmup_epochs, self.warming_up = published, warmup_epochs, False
        self.gates: Any = nn.ModuleDict(
            {name: PlaneGate(POOLED_AXIS[name], kernel, norm, published) for name in branches}
        )
        if reduction and "c" in branches:
            self.gates["c"] = SqueezeExcite(channels, published=published, reduction=reduction)

    def on_epoch(self, epoch: float) -> bool:
        self.warming_up = epoch < self.warmup_epochs and "c" in self.gates
        return self.warming_up

    def forward(self, x: Tensor) -> Tensor:
        count = len(self.gates)
        if self.warming_up:
            alone = self.gates["c"].weights(x)
            # The waiting gates count as 1, their initial value, so that the output does not jump when they join.
            return x * (alone if self.published else (alone + count - 1) / count)
        # Sum the small gates first, so that the large feature is multiplied only once.
        first, *others = (gate.weights(x) / count for gate in self.gates.values())
        return x * sum(others, first)
