"""Layers that the families share. They are given the names of channel groups in place of widths."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from nasyolo.blocks.layers import ConvNorm
from nasyolo.blocks.repvgg import RepVGG
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.families.layout import Layout

# One group, several concatenated, or a number of channels that no group can change, such as an image's three.
type Groups = str | Sequence[str] | int


def _resolve(layout: Layout, groups: Groups) -> tuple[Sequence[str], int]:
    """Return the groups' names and their total width."""
    if isinstance(groups, int):
        return [], groups
    names = [groups] if isinstance(groups, str) else groups
    return names, sum(layout.groups[name] for name in names)


class Conv(ConvNorm):
    """Conv, BatchNorm and activation. It records the groups that it connects, and is depthwise within one group."""

    heads = 1  # with more, its outputs hold each group's share of the first attention head, then of the next

    def __init__(
        self, layout: Layout, inputs: Groups, outputs: Groups, kernel: int = 1, stride: int = 1, *, act: bool = True
    ) -> None:
        (self.inputs, width_in), (self.outputs, width) = _resolve(layout, inputs), _resolve(layout, outputs)
        super().__init__(width_in, width, kernel, stride, width if inputs == outputs else 1, nn.SiLU() if act else None)


class Predictor(nn.Conv2d):
    """The last conv of a head's branch. It has the attributes of a Conv, but no BatchNorm and no output group."""

    bn, outputs, heads = None, (), 1

    def __init__(self, layout: Layout, inputs: str, outputs: int) -> None:
        super().__init__(layout.groups[inputs], outputs, 1)
        self.inputs = [inputs]

    @property
    def conv(self) -> nn.Conv2d:
        return self


def convs_of(network: nn.Module) -> dict[str, Any]:
    """Return every Conv and Predictor, and every RepVGG block in a Conv's place, by its module name."""
    return {name: module for name, module in network.named_modules() if isinstance(module, Conv | Predictor | RepVGG)}


def make_activation(name: str) -> nn.Module:
    return getattr(nn, ACTIVATIONS[name].title)(**dict(ACTIVATIONS[name].options))


def set_activation(network: nn.Module, make: Callable[[], nn.Module]) -> None:
    """Replace the activation of every conv that has one. Attention blocks keep their own."""
    for layer in convs_of(network).values():
        if not isinstance(layer, Predictor) and not isinstance(layer.act, nn.Identity):
            layer.act = make()


def named_sequence(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Sequential):
    def __init__(self, *, shortcut: bool, **convs: nn.Module) -> None:
        super().__init__(OrderedDict(convs))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x)
        return x + y if self.shortcut else y


class Bottleneck(Residual):
    """The two convs that end at an `inside.*` site."""


class PyramidPool(nn.Sequential):
    """Spatial pyramid pooling. Three 5×5 max-pools in a row give the 5×5, 9×9 and 13×13 ones for less work.

    A pool with no output group of its own adds to its input, and its first conv has no activation, as in YOLO26.
    """

    def __init__(self, layout: Layout, name: str, conv_names: tuple[str, str]) -> None:
        shortcut, middle = name not in layout.groups, f"{name}.middle"
        inputs, output = ([stage := name.removesuffix(".pool")], stage) if shortcut else (layout.inputs[name], name)
        convs = Conv(layout, inputs, middle, act=not shortcut), Conv(layout, [middle] * 4, output)
        super().__init__(OrderedDict(zip(conv_names, convs, strict=True)))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self[0](x)]
        for _ in range(3):
            pooled.append(max_pool2d(pooled[-1], 5, 1, 2))
        y = self[1](torch.cat(pooled, 1))
        return x + y if self.shortcut else y
