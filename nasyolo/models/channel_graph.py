"""Which channel of which conv feeds which, found by running the network itself on labelled channels."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nasyolo.families.detector import Detector
from nasyolo.families.shape import HIGHEST


class Layer(NamedTuple):
    """A conv with its BatchNorm and activation, or a bare predictor."""

    module: Any
    conv: nn.Conv2d
    norm: Any

    @property
    def is_depthwise(self) -> bool:
        return self.conv.groups > 1


class Channel(NamedTuple):
    layer: str
    number: int


def layers_of(network: nn.Module) -> dict[str, Layer]:
    layers = {}
    for name, module in network.named_modules():
        if isinstance(conv := getattr(module, "conv", None), nn.Conv2d):
            layers[name] = Layer(module, conv, module.bn)
        elif isinstance(module, nn.Conv2d) and module.bias is not None:
            layers[name] = Layer(module, module, None)
    return layers


class ChannelGraph:
    """Of a network with nothing attached.

    Channels that a shortcut adds up, or that a depthwise conv passes on, can only be kept or dropped together.
    Such a strand goes by the first of its channels.
    """

    def __init__(self, network: Detector) -> None:
        self.layers = layers_of(network)
        # For each layer and each of its input channels: the channels whose sum that is. None feed the stem.
        self.inputs = _trace(network, self.layers)
        self._first: dict[Channel, Channel] = {}
        for name, sums in self.inputs.items():
            for number, (first, *others) in ((n, terms) for n, terms in enumerate(sums) if terms):
                joined = [*others, Channel(name, number)] if self.layers[name].is_depthwise else others
                self._first |= dict.fromkeys(joined, self.strand(first))

    def strand(self, channel: Channel) -> Channel:
        return self._first.get(channel, channel)

    def strands_in(self, name: str) -> list[Channel]:
        return [self.strand(terms[0]) for terms in self.inputs[name] if terms]

    def strands_out(self, name: str) -> list[Channel]:
        return [self.strand(Channel(name, number)) for number in range(self.layers[name].conv.out_channels)]

    def bundles(self) -> dict[tuple[str, int], list[Channel]]:
        """Strands that start in one layer and go the same way: all of its outputs, unless they are split."""
        readers = defaultdict(set)
        for name in self.inputs:
            for strand in self.strands_in(name):
                readers[strand].add(name)
        bundles: dict[tuple[str, int], list[Channel]] = {}
        for name in self.layers:
            alike = defaultdict(list)
            for strand in (strand for strand in self.strands_out(name) if strand.layer == name):
                alike[frozenset(readers[strand])].append(strand)
            # Predictions, and attention's queries and keys, have no reader, and no channel stands in for another.
            bundles |= {(name, part if read else -len(own)): own for part, (read, own) in enumerate(alike.items())}
        return bundles


@torch.no_grad()
def _trace(network: Detector, layers: dict[str, Layer]) -> dict[str, list[list[Channel]]]:
    """Each layer owns one image of a batch, and puts out its channels' numbers there and zeros elsewhere.

    Joining, splitting, adding, pooling and resampling all leave those numbers readable.
    """
    names, seen = list(layers), dict[str, list[list[Channel]]]()

    def label(name: str, module: nn.Module, arguments: Sequence[Tensor], output: Tensor) -> Tensor:
        marks = arguments[0][:, :, 0, 0].round().long()
        seen[name] = [[] for _ in range(marks.shape[1])]
        for (owner, own), mark in zip(marks.nonzero().tolist(), marks[marks != 0].tolist(), strict=True):
            seen[name][own].append(Channel(names[owner], mark - 1))
        labelled = torch.zeros_like(output)
        labelled[names.index(name)] = torch.arange(1, output.shape[1] + 1).view(-1, 1, 1)
        return labelled

    with ExitStack() as hooks:
        hooks.callback(network.train, network.training)
        for name, layer in layers.items():
            hooks.enter_context(layer.module.register_forward_hook(partial(label, name)))
        network.eval().maps(torch.zeros(len(names), 3, 2**HIGHEST, 2**HIGHEST))
    order = {name: position for position, name in enumerate(seen)}
    return {name: [sorted(terms, key=lambda each: order[each.layer]) for terms in sums] for name, sums in seen.items()}
