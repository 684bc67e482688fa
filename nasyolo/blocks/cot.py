"""A light Contextual Transformer block, after Li et al., 2021: a local key that also gates its input."""

import torch
from torch import Tensor, nn

from nasyolo.blocks.kind import hidden_width
from nasyolo.blocks.layers import ConvNorm, zero_


class CoT(nn.Module):
    def __init__(
        self,
        channels: int,
        *,
        published: bool,
        kernel: int,
        reduction: int,
        groups: int,
        gate: str,
        replace: int | None,  # the output width, if the block replaces a bottleneck's second conv
    ) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction)
        self.key = ConvNorm(channels, channels, kernel, groups=groups, act=nn.ReLU())
        self.relate = ConvNorm(2 * channels, hidden, act=nn.ReLU())
        self.attend = nn.Conv2d(hidden, channels, 1, bias=False)
        self.gate = nn.Tanh() if gate == "tanh" else nn.Sigmoid()
        self.project = nn.Conv2d(channels, replace or channels, 1, bias=False)
        self.residual = not published and not replace
        if self.residual:
            zero_(self.project)

    def forward(self, x: Tensor) -> Tensor:
        key = self.key(x)
        attention = self.gate(self.attend(self.relate(torch.cat((x, key), 1))))
        y = self.project(attention * x + key)
        return x + y if self.residual else y
