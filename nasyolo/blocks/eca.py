"""Efficient Channel Attention: Wang et al., 2020."""

from torch import Tensor, nn

from nasyolo.blocks.kind import eca_kernel
from nasyolo.blocks.layers import Gated


class EfficientChannel(Gated):
    def __init__(self, channels: int, *, published: bool, kernel: int | None) -> None:
        super().__init__(published)
        kernel = kernel or eca_kernel(channels)
        self.across_channels = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        self.init_gates("across_channels")

    def forward(self, x: Tensor) -> Tensor:
        logits = self.across_channels(x.mean((2, 3)).unsqueeze(1))
        return x * self.gate(logits).transpose(1, 2).unsqueeze(3)
