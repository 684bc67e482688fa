"""Coordinate Attention: Hou et al., 2021."""

import torch
from torch import Tensor, nn

from nasyolo.blocks.kind import hidden_width
from nasyolo.blocks.layers import ConvNorm, Gated, size_of


class Coordinate(Gated):
    def __init__(self, channels: int, *, published: bool, reduction: int) -> None:
        super().__init__(published)
        hidden = hidden_width(channels, reduction, minimum=8)
        self.shared = ConvNorm(channels, hidden, act=nn.Hardswish(), bias=True)
        self.for_rows, self.for_columns = nn.Conv2d(hidden, channels, 1), nn.Conv2d(hidden, channels, 1)
        self.init_gates("for_rows", "for_columns")

    def forward(self, x: Tensor) -> Tensor:
        profiles = self.shared(torch.cat((x.mean(3), x.mean(2)), 2).unsqueeze(3))
        rows, columns = profiles.split([size_of(x, 2), size_of(x, 3)], 2)
        return x * self.gate(self.for_rows(rows)) * self.gate(self.for_columns(columns)).transpose(2, 3)
