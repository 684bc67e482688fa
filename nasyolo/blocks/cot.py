"""A light Contextual Transformer block, after Li et al., 2021: a local key that also gates its input."""

import torch
from torch import Tensor, nn

from nasyolo.blocks.kind import hidden_width
from nasyolo.blocks.layers import ConvNorm, zero_


class CoT(nn.Module):
    def __init__(self, channels: int, *, kernel: int, reduction: int, groups: int) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction)
        self.key = ConvNorm(channels, channels, kernel, groups=groups, act=nn.ReLU())
        self.relate = ConvNorm(2 * channels, hidden, act=nn.ReLU())
        self.attend = nn.Conv2d(hidden, channels, 1, bias=False)
        self.project = nn.Conv2d(channels, channels, 1, bias=False)
        zero_(self.project)

    def forward(self, x: Tensor) -> Tensor:
        key = self.key(x)
        attention = self.attend(self.relate(torch.cat((x, key), 1))).sigmoid()
        return x + self.project(attention * x + key)
