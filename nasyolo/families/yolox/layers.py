"""The parts of YOLOX (Ge et al., 2021). They are named as in the official checkpoints."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pixel_shuffle

from nasyolo.blocks.layers import ConvNorm, folded


def unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> ConvNorm:
    return ConvNorm(inputs, outputs, kernel, stride, groups, nn.SiLU())


def spatial(inputs: int, outputs: int, stride: int, depthwise: bool) -> nn.Module:
    """A 3×3 conv, which the nano scale splits into a depthwise and a pointwise one."""
    if not depthwise:
        return unit(inputs, outputs, 3, stride)
    return nn.Sequential(OrderedDict(dconv=unit(inputs, inputs, 3, stride, inputs), pconv=unit(inputs, outputs)))


class Focus(nn.Module):
    """The stem. Takes RGB in 0-1, and gives its conv what the official weights expect: 2×2 patches of BGR in 0-255."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv = unit(12, outputs, 3)
        self.takes_patches = True

    def forward(self, x: Tensor) -> Tensor:
        if self.takes_patches:
            x = 255 * x.flip(1)
            x = torch.cat([x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)
        return self.conv(x)

    def fold(self) -> None:
        """A 3×3 conv over patches is a 6×6 conv of stride 2 over pixels, which needs no slicing to deploy."""
        if not self.takes_patches:
            return
        self.conv, self.takes_patches = folded(self.conv), False
        patched = self.conv.conv
        by_colour_row_column = patched.weight.unflatten(1, (2, 2, 3)).permute(0, 3, 2, 1, 4, 5).flatten(1, 3)
        plain = nn.Conv2d(3, patched.out_channels, 6, 2, 2)
        plain.weight = nn.Parameter(255 * pixel_shuffle(by_colour_row_column, 2).flip(1), requires_grad=False)
        plain.bias = patched.bias
        self.conv.conv = plain


class Bottleneck(nn.Module):
    def __init__(self, width: int, shortcut: bool, depthwise: bool) -> None:
        super().__init__()
        self.conv1 = unit(width, width)
        self.conv2 = spatial(width, width, 1, depthwise)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv2(self.conv1(x))
        return x + y if self.shortcut else y


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, repeats: int, depthwise: bool, *, shortcut: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.conv1, self.conv2, self.conv3 = unit(inputs, half), unit(inputs, half), unit(2 * half, outputs)
        self.m = nn.Sequential(*(Bottleneck(half, shortcut, depthwise) for _ in range(repeats)))

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(torch.cat((self.m(self.conv1(x)), self.conv2(x)), 1))


class PyramidPool(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = unit(width, width // 2), unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        # Three 5×5 maxima in a row equal the paper's 5×5, 9×9 and 13×13, for less work.
        pooled = [self.conv1(x)]
        for _ in range(3):
            pooled.append(max_pool2d(pooled[-1], 5, 1, 2))
        return self.conv2(torch.cat(pooled, 1))
