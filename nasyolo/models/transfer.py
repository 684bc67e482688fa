"""Transfers a stock network's weights to another shape. A narrower group keeps its most important channels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.families.layers import convs_of
from nasyolo.families.shape import HIGHEST
from nasyolo.utils.grouping import grouped

QUANTILES = 32
# A group's name and an index into that group.
type Channel = tuple[str, int]
# Maps positions in a new layer to the positions in the stock layer that they are copied from.
type Match = dict[int, int]


@torch.no_grad()
def transfer_weights(stock: Detector, network: Detector, trained: Collection[Tensor]) -> dict[str, Match]:
    """Copy from the `trained` parameters of `stock`, and return the matched outputs of each layer that got weights."""
    stock_layers, sources, matches = convs_of(stock), _choose_channels(stock, network), {}
    for name, layer in convs_of(network).items():
        if not (source := stock_layers.get(name)) or source.conv.weight not in trained:
            continue
        rows, columns = ({index: index for index in range(size)} for size in layer.conv.weight.shape[:2])
        if source.conv.weight.shape != layer.conv.weight.shape:
            if layer.outputs:
                channels = channels_in(network, layer.outputs, layer.heads)
                rows = match_channels(map(sources.get, channels), channels_in(stock, source.outputs, source.heads))
            if layer.inputs and layer.conv.groups == 1:
                columns = match_channels(
                    map(sources.get, channels_in(network, layer.inputs)), channels_in(stock, source.inputs)
                )
        if rows and columns:
            network.loaded_parameters += _copy(source, layer, rows, columns)
            matches[name] = rows
    return matches


def channels_in(network: Detector, groups: Sequence[str], heads: int = 1) -> list[Channel]:
    """Return the channels of a tensor that concatenates these groups, one attention head after another."""
    sizes = [(name, network.layout.groups[name] // heads) for name in groups]
    return [(name, head * size + index) for head in range(heads) for name, size in sizes for index in range(size)]


def _choose_channels(stock: Detector, network: Detector) -> dict[Channel, Channel]:
    """Return the stock channel that each new channel is copied from."""
    importance, sources = _importance(stock), dict[Channel, Channel]()
    for name, width in network.layout.groups.items():
        channels = [(name, index) for index in range(stock.layout.groups.get(name, 0))]
        # No conv reads attention's keys, so they have no importance and are copied only as a whole.
        if len(channels) == width or (name, 0) in importance:
            best = sorted(channels, key=lambda channel: -importance.get(channel, 0))[:width]
            sources |= {(name, index): channel for index, channel in enumerate(sorted(best))}
    return sources


def _importance(network: Detector) -> dict[Channel, float]:
    """Return each channel's share of the variance in a layer's output, summed over the layers that read it.

    The network runs once with every Conv's output replaced by its variance, so that the shortcuts add variances up.
    """
    importance = defaultdict[Channel, float](float)
    gaussian = torch.special.ndtri((torch.arange(QUANTILES) + 0.5) / QUANTILES)[:, None]

    def visit(layer: Any, arguments: Sequence[Tensor], output: Tensor) -> Tensor:
        gains = layer.conv.weight.square().sum((2, 3))
        if norm := layer.bn:
            gains *= (norm.weight.square() / (norm.running_var + norm.eps))[:, None]
            output = layer.act(norm.weight * gaussian + norm.bias).var(0).view(-1, 1, 1).expand_as(output)
        if layer.inputs and layer.conv.groups == 1:
            effects = gains.sum(0) * arguments[0][0, :, 0, 0]
            shares = effects / (effects.sum() + 1e-12)
            for channel, share in zip(channels_in(network, layer.inputs), shares.tolist(), strict=True):
                importance[channel] += share
        return output

    with ExitStack() as hooks:
        hooks.callback(network.train, network.training)
        for layer in convs_of(network).values():
            hooks.enter_context(layer.register_forward_hook(visit))
        network.eval().maps(torch.zeros(1, 3, 2**HIGHEST, 2**HIGHEST))
    return importance


def match_channels(new: Iterable[Channel | None], stock: Iterable[Channel | None]) -> Match:
    """Match equal channels. One that is concatenated several times, as in SPPF, is matched in order."""
    positions = grouped((channel, position) for position, channel in enumerate(stock))
    return {position: positions[channel].pop(0) for position, channel in enumerate(new) if positions.get(channel)}


def _copy(source: Any, layer: Any, rows: Match, columns: Match) -> int:
    """Copy the matched weights, and return their number. Inputs that the stock layer lacks start with zero weights."""
    new_rows, stock_rows = list(rows), list(rows.values())
    kept = source.conv.weight[stock_rows][:, list(columns.values())]
    filters = torch.zeros_like(layer.conv.weight[new_rows])
    filters[:, list(columns)] = kept
    layer.conv.weight[new_rows] = filters
    vectors = (source.bn or source.conv).state_dict()
    for name, vector in (layer.bn or layer.conv).state_dict().items():
        if vector.ndim == 1:
            vector[new_rows] = vectors[name][stock_rows]
    return kept.numel() + len(rows) * (2 if layer.bn else 1)
