"""The parts of Ultralytics' networks, with the attribute names of its checkpoints and a width for every group."""

import copy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.blocks.layers import folded
from nasyolo.families.layers import Bottleneck, Conv, Residual, named_sequence
from nasyolo.families.layout import Layout


def _skip_draws(count: int) -> None:
    """Skip the random draws of layers that Ultralytics builds and discards. Results for a seed depend on this."""
    torch.rand(count)


def _bottleneck(layout: Layout, inputs: str, middle: str, output: str) -> Bottleneck:
    first, second = Conv(layout, inputs, middle, 3), Conv(layout, middle, output, 3)
    return Bottleneck(cv1=first, cv2=second, shortcut=inputs == output)


def _concatenated(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


class C3k(nn.Module):
    def __init__(self, layout: Layout, inputs: str, name: str) -> None:
        super().__init__()
        main, skip = f"{name}.main", f"{name}.skip"
        self.cv1, self.cv2 = Conv(layout, inputs, main), Conv(layout, inputs, skip) if layout.groups[skip] else None
        self.cv3 = Conv(layout, [main, skip], name)
        _skip_draws(20 * layout.groups[main] ** 2)
        self.m = nn.Sequential(*(_bottleneck(layout, main, *groups) for groups in layout.bottlenecks(name)))

    def forward(self, x: Tensor) -> Tensor:
        main = self.m(self.cv1(x))
        return self.cv3(torch.cat((main, self.cv2(x)), 1) if self.cv2 else main)


class Halved(nn.Module):
    """A part whose first conv gives two halves: one that skips its units, and one that enters them."""

    cv1: Any
    m: Any
    halves: tuple[int, int]

    def split(self, x: Tensor) -> list[Tensor]:
        """Return both halves, or one tensor if there is nothing to keep apart."""
        if isinstance(self.cv1, nn.ModuleList):
            return [half(x) for half in self.cv1]
        return list(self.cv1(x).split(self.halves, 1)) if self.halves[0] and self.m else [self.cv1(x)]

    def fold(self) -> None:
        """Give each half a conv of its own. A runtime must leave its fast memory layout to split a tensor."""
        if isinstance(self.cv1, nn.ModuleList) or not (self.halves[0] and self.m):
            return
        whole, self.cv1 = folded(self.cv1), nn.ModuleList()
        for rows in (slice(self.halves[0]), slice(self.halves[0], None)):
            half = copy.deepcopy(whole)
            half.conv.weight.data, half.conv.bias.data = half.conv.weight[rows].clone(), half.conv.bias[rows].clone()
            half.conv.out_channels = len(half.conv.bias)
            self.cv1.append(half)


class C2f(Halved):
    """Splits its input in two, runs one half through a chain of units, and concatenates all that they output.

    The groups say what each unit is, so this is Ultralytics' C3k2 too.
    """

    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__()
        skip, main = f"{name}.skip", f"{name}.main"
        units = [unit for unit in layout.repeats(name) if not layout.is_attention(unit)]
        # A unit with no output group adds to the main one.
        chain = [main, *(unit if unit in layout.groups else main for unit in units)]
        self.halves = layout.groups[skip], layout.groups[main]
        self.cv1, self.cv2 = Conv(layout, layout.inputs[name], [skip, main]), Conv(layout, [skip, *chain], name)
        _skip_draws(18 * len(units) * layout.groups[main] ** 2)
        self.m = nn.ModuleList(_unit(layout, unit, *ends) for unit, ends in zip(units, pairwise(chain), strict=True))

    def forward(self, x: Tensor) -> Tensor:
        outputs = self.split(x)
        for unit in self.m:
            outputs.append(unit(outputs[-1]))
        return self.cv2(_concatenated(outputs))


class Attention(nn.Module):
    """Multi-head self-attention with a shortcut. Queries and keys are one group, because they are multiplied."""

    def __init__(self, layout: Layout, main: str, name: str) -> None:
        super().__init__()
        key, value = f"{name}.key", f"{name}.value"
        self.qkv, self.proj = Conv(layout, main, [key, key, value], act=False), Conv(layout, value, main, act=False)
        self.pe = Conv(layout, value, value, 3, act=False)
        self.qkv.heads = layout.groups[f"{name}.heads"]
        self.sizes = [layout.groups[group] // self.qkv.heads for group in (key, key, value)]

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        shape = batch, self.qkv.heads * self.sizes[2], height, width
        query, key, value = self.qkv(x).view(batch, self.qkv.heads, -1, height * width).split(self.sizes, 2)
        weights = ((query * self.sizes[0] ** -0.5).transpose(2, 3) @ key).softmax(-1)
        return x + self.proj((value @ weights.transpose(2, 3)).view(shape) + self.pe(value.reshape(shape)))


def _psa_block(layout: Layout, main: str, name: str) -> nn.Module:
    layers: dict[str, nn.Module] = {"attn": Attention(layout, main, name)} if layout.groups[f"{name}.value"] else {}
    if layout.groups[middle := f"{name}.middle"]:
        convs = {"0": Conv(layout, main, middle), "1": Conv(layout, middle, main, act=False)}
        layers["ffn"] = Residual(**convs, shortcut=True)
    return named_sequence(**layers)


def _unit(layout: Layout, name: str, inputs: str, output: str) -> nn.Module:
    """Return a C3k or a bottleneck. Self-attention that follows a bottleneck shares its place in the chain."""
    if f"{name}.main" in layout.groups:
        return C3k(layout, inputs, name)
    bottleneck, (part, _, index) = _bottleneck(layout, inputs, f"{name}.middle", output), name.rpartition(".")
    if layout.is_attention(following := f"{part}.{int(index) + 1}"):
        return nn.Sequential(bottleneck, _psa_block(layout, output, following))
    return bottleneck


class C2PSA(Halved):
    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__()
        skip, main = f"{name}.skip", f"{name}.main"
        self.halves = layout.groups[skip], layout.groups[main]
        self.cv1, self.cv2 = Conv(layout, layout.inputs[name], [skip, main]), Conv(layout, [skip, main], name)
        self.m = nn.Sequential(*(_psa_block(layout, main, unit) for unit in layout.repeats(name)))

    def forward(self, x: Tensor) -> Tensor:
        *skip, main = self.split(x)
        return self.cv2(_concatenated([*skip, self.m(main)]))
