"""Squeeze-and-Excitation: Hu et al., 2018."""

from torch import Tensor, nn

from nasyolo.blocks.kind import hidden_width
from nasyolo.blocks.layers import zero_


class ChannelGate(nn.Module):
    """One weight in 0-1 for each channel. It starts at a half."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction)
        self.squeeze = nn.Conv2d(channels, hidden, 1)
        self.excite = nn.Conv2d(hidden, channels, 1)
        zero_(self.excite)
        # Channel means vary little, so a few random units can all start dead. Of two opposite ones, one lives.
        for parameter in self.squeeze.parameters():
            parameter.data[1] = -parameter.data[0]

    def forward(self, x: Tensor) -> Tensor:
        return self.excite(self.squeeze(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, *, reduction: int) -> None:
        super().__init__()
        self.gate = ChannelGate(channels, reduction)

    def forward(self, x: Tensor) -> Tensor:
        return x * (2 * self.gate(x))
