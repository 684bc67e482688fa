"""The parts of YOLO11, with the attribute names of Ultralytics' checkpoints and a width for every group."""

import torch
from torch import Tensor, nn

from nasyolo.families.layers import Bottleneck, Conv, named_sequence
from nasyolo.families.layout import Layout


def _skip_draws(count: int) -> None:
    """Skip the random draws of layers that Ultralytics builds and discards. Results for a seed depend on this."""
    torch.rand(count)


def _bottleneck(layout: Layout, middle: str, main: str) -> Bottleneck:
    return Bottleneck(cv1=Conv(layout, main, middle, 3), cv2=Conv(layout, middle, main, 3), shortcut=True)


class C3k(nn.Module):
    def __init__(self, layout: Layout, inputs: str, name: str) -> None:
        super().__init__()
        main, skip = f"{name}.main", f"{name}.skip"
        self.cv1, self.cv2 = Conv(layout, inputs, main), Conv(layout, inputs, skip)
        self.cv3 = Conv(layout, [main, skip], name)
        _skip_draws(20 * layout.groups[main] ** 2)
        self.m = nn.Sequential(*(_bottleneck(layout, *groups) for groups in layout.bottlenecks(name)))

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat((self.m(self.cv1(x)), self.cv2(x)), 1))


class C3k2(nn.Module):
    """Splits its input in two, runs one half through a chain of units, and concatenates all that they output."""

    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__()
        skip, main, units = f"{name}.skip", f"{name}.main", list(layout.repeats(name))
        # A C3k has an output group. A plain bottleneck adds to the main one.
        chain = [main, *(unit if unit in layout.groups else main for unit in units)]
        self.halves = layout.groups[skip], layout.groups[main]
        self.cv1, self.cv2 = Conv(layout, layout.inputs[name], [skip, main]), Conv(layout, [skip, *chain], name)
        _skip_draws(18 * len(units) * layout.groups[main] ** 2)
        self.m = nn.ModuleList(
            C3k(layout, inputs, unit) if unit in layout.groups else _bottleneck(layout, f"{unit}.middle", main)
            for inputs, unit in zip(chain, units, strict=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.cv1(x)
        # `chunk` exports to the same ONNX nodes as Ultralytics' layer, and `split` does not.
        outputs = list(x.chunk(2, 1) if self.halves[0] == self.halves[1] else x.split(self.halves, 1))
        for unit in self.m:
            outputs.append(unit(outputs[-1]))
        return self.cv2(torch.cat(outputs, 1))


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
        shape = batch, self.pe.conv.in_channels, height, width
        query, key, value = self.qkv(x).view(batch, self.qkv.heads, -1, height * width).split(self.sizes, 2)
        weights = ((query * self.sizes[0] ** -0.5).transpose(2, 3) @ key).softmax(-1)
        return x + self.proj((value @ weights.transpose(2, 3)).view(shape) + self.pe(value.reshape(shape)))


def _psa_block(layout: Layout, main: str, name: str) -> nn.Module:
    attention, middle = Attention(layout, main, name), f"{name}.middle"
    convs = {"0": Conv(layout, main, middle), "1": Conv(layout, middle, main, act=False)}
    return named_sequence(attn=attention, ffn=Bottleneck(**convs, shortcut=True))


class C2PSA(nn.Module):
    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__()
        skip, main = f"{name}.skip", f"{name}.main"
        self.halves = layout.groups[skip], layout.groups[main]
        self.cv1, self.cv2 = Conv(layout, layout.inputs[name], [skip, main]), Conv(layout, [skip, main], name)
        self.m = nn.Sequential(*(_psa_block(layout, main, unit) for unit in layout.repeats(name)))

    def forward(self, x: Tensor) -> Tensor:
        skip, main = self.cv1(x).split(self.halves, 1)
        return self.cv2(torch.cat((skip, self.m(main)), 1))
