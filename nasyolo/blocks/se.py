"""Squeeze-and-Excitation: Hu et al., 2018."""

from torch import Tensor

from nasyolo.blocks.layers import ChannelMLP, Gated


class SqueezeExcite(Gated):
    def __init__(self, channels: int, *, published: bool, reduction: int) -> None:
        super().__init__(published)
        self.mlp = ChannelMLP(channels, reduction)
        self.init_gates(self.mlp.excite)

    def weights(self, x: Tensor) -> Tensor:
        return self.gate(self.mlp(x.mean((2, 3), keepdim=True)))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(x)
