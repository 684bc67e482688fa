"""The Convolutional Block Attention Module: Woo et al., 2018."""

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import ChannelMLP, Gated


class CBAM(Gated):
    input_size = 2.0  # it pools maxima

    def __init__(self, channels: int, *, published: bool, reduction: int, kernel: int) -> None:
        super().__init__(published)
        self.mlp = ChannelMLP(channels, reduction)
        self.spatial = nn.Conv2d(2, 1, kernel, padding=kernel // 2)
        self.init_gates("mlp.excite", "spatial")

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gate(self.mlp(x.mean((2, 3), keepdim=True)) + self.mlp(x.amax((2, 3), keepdim=True)))
        return x * self.gate(self.spatial(torch.stack((x.amax(1), x.mean(1)), 1)))
