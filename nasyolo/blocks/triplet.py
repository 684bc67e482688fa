"""Triplet attention: Misra et al., 2021. With `reduction`, a channel gate stands in for the spatial one."""

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import ConvNorm, zero_
from nasyolo.blocks.se import ChannelGate


class PlaneGate(nn.Module):
    """Pools one axis away and weighs the plane of the other two. Broadcasting does the paper's rotations."""

    def __init__(self, pooled_axis: int, kernel: int) -> None:
        super().__init__()
        self.axis = pooled_axis
        self.unit = ConvNorm(2, 1, kernel)
        zero_(self.unit.bn)

    def forward(self, x: Tensor) -> Tensor:
        plane = torch.stack((x.amax(self.axis), x.mean(self.axis)), 1)
        return self.unit(plane).sigmoid().squeeze(1).unsqueeze(self.axis)


class Triplet(nn.Module):
    def __init__(self, channels: int, *, kernel: int, reduction: int | None) -> None:
        super().__init__()
        self.unrotated = PlaneGate(1, kernel) if reduction is None else ChannelGate(channels, reduction)
        self.over_height = PlaneGate(2, kernel)
        self.over_width = PlaneGate(3, kernel)

    def forward(self, x: Tensor) -> Tensor:
        # The mean of three gates, each doubled so that it starts at one.
        return x * ((self.unrotated(x) + self.over_height(x) + self.over_width(x)) / 1.5)
