"""What the blocks that scale their input by a sigmoid have in common."""

from torch import Tensor, nn

from nasyolo.blocks.kind import hidden_width
from nasyolo.blocks.layers import zero_


class Gated(nn.Module):
    """As published, a gate is σ of a random layer. To start as the identity it is 2σ of a layer at zero."""

    def __init__(self, published: bool) -> None:
        super().__init__()
        self.published = published

    def start(self, *last_layers: nn.Module) -> None:
        if not self.published:
            for layer in last_layers:
                zero_(layer)

    def gate(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.published else 2 * logits.sigmoid()


class ChannelMLP(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction)
        self.squeeze = nn.Conv2d(channels, hidden, 1)
        self.excite = nn.Conv2d(hidden, channels, 1)
        # Channel means vary little, so a few random units can all start dead. Of two opposite ones, one lives.
        for parameter in self.squeeze.parameters():
            parameter.data[1] = -parameter.data[0]

    def forward(self, pooled: Tensor) -> Tensor:
        return self.excite(self.squeeze(pooled).relu())
