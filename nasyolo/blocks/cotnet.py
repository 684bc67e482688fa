"""The Contextual Transformer layer of CoTNet: Li et al., 2021."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from nasyolo.blocks.layers import ConvNorm, batch_norm, size_of, zero_

SHARING = 8  # channels that share one per-pixel kernel


class CoTNet(nn.Module):
    def __init__(self, channels: int, *, published: bool, kernel: int) -> None:
        super().__init__()
        self.kernel, self.residual = kernel, not published
        kernels, hidden = channels // SHARING, max(channels // 2, 32)
        self.key = ConvNorm(channels, channels, kernel, groups=4)
        self.embed = nn.Sequential(
            ConvNorm(2 * channels, channels // 2, act=nn.ReLU()),
            nn.Conv2d(channels // 2, kernels * kernel**2, 1),
            nn.GroupNorm(kernels, kernels * kernel**2),
        )
        self.value = ConvNorm(channels, channels)
        self.norm: nn.Module = batch_norm(channels)
        # The paper has BatchNorm here, which cannot train on one pooled image.
        self.choose = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.GroupNorm(1, hidden), nn.ReLU(), nn.Conv2d(hidden, 2 * channels, 1)
        )
        if self.residual:
            zero_(self.key.bn)
            zero_(self.norm)

    def forward(self, x: Tensor) -> Tensor:
        key = self.key(x)
        # ReLU passes no gradient at exactly zero, and the identity start makes the whole key zero.
        key = key * (key >= 0) if self.training else key.relu()
        context = silu(self.norm(self._aggregate(self.value(x), self.embed(torch.cat((x, key), 1)))))
        for_context, for_key = self.choose((context + key).mean((2, 3), keepdim=True)).chunk(2, 1)
        y = key + (for_context - for_key).sigmoid() * (context - key)  # a softmax over the two
        return x + y if self.residual else y

    def _aggregate(self, value: Tensor, kernels: Tensor) -> Tensor:
        """Sum each pixel's neighbourhood, weighted by the kernels predicted for that pixel."""
        channels, height, width = (size_of(value, axis) for axis in (1, 2, 3))
        padded = pad(value, [self.kernel // 2] * 4)
        padded = padded.reshape(-1, SHARING, channels // SHARING, height + self.kernel - 1, width + self.kernel - 1)
        taps = kernels.reshape(-1, 1, channels // SHARING, self.kernel**2, height, width).unbind(3)
        first, *others = (
            taps[tap] * padded[..., row : row + height, column : column + width]
            for tap, (row, column) in enumerate(product(range(self.kernel), repeat=2))
        )
        return sum(others, first).reshape(-1, channels, height, width)

    def fold(self) -> None:
        """Turn the BatchNorm into a depthwise conv, because no conv comes right before it to absorb it."""
        if isinstance(norm := self.norm, nn.BatchNorm2d):
            unit = ConvNorm(norm.num_features, norm.num_features, groups=norm.num_features).to(norm.weight).eval()
            nn.init.ones_(unit.conv.weight)
            unit.bn = norm
            self.norm = unit.requires_grad_(False)
