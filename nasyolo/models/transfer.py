"""Carries a stock network's weights over to another shape: kept layers whole, others by their most useful channels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nasyolo.families.detector import Detector
from nasyolo.models.channel_graph import Channel, ChannelGraph, Layer

QUANTILES = 32


class Matched(NamedTuple):
    """Channels of the new layer, and the stock layer's that they stand for."""

    own: list[int]
    stock: list[int]


@torch.no_grad()
def transfer_weights(stock: Detector, network: Detector, trained: Collection[str]) -> dict[str, Matched]:
    """`trained` names the stock tensors that hold weights. Returns the matched outputs of each layer that got any."""
    theirs, ours = ChannelGraph(stock), ChannelGraph(network)
    stands_for, outputs = _choose_strands(theirs, ours), {}
    weights = {id(tensor) for name, tensor in stock.named_parameters() if name in trained}
    for name, layer in ours.layers.items():
        if not (source := theirs.layers.get(name)) or id(source.conv.weight) not in weights:
            continue
        rows, columns = (Matched(*[list(range(size))] * 2) for size in layer.conv.weight.shape[:2])
        if source.conv.weight.shape != layer.conv.weight.shape:
            rows = _match([stands_for.get(strand) for strand in ours.strands_out(name)], theirs.strands_out(name))
            if ours.strands_in(name) and not layer.is_depthwise:
                columns = _match([stands_for.get(strand) for strand in ours.strands_in(name)], theirs.strands_in(name))
        if rows.own and columns.own:
            network.loaded += _copy(source, layer, rows, columns)
            outputs[name] = rows
    return outputs


def _choose_strands(theirs: ChannelGraph, ours: ChannelGraph) -> dict[Channel, Channel]:
    usefulness, bundles, stands_for = _usefulness(theirs), theirs.bundles(), dict[Channel, Channel]()
    for key, own in ours.bundles().items():
        best = sorted(bundles.get(key, ()), key=lambda strand: -usefulness[strand])[: len(own)]
        stands_for |= dict(zip(own, sorted(best), strict=False))
    return stands_for


def _usefulness(wiring: ChannelGraph) -> dict[Channel, float]:
    """Each strand's share of the variance that reaches a layer's outputs, summed over the layers that read it."""
    variances = {name: _output_variance(layer).tolist() for name, layer in wiring.layers.items() if layer.norm}
    usefulness: dict[Channel, float] = defaultdict(float)
    for name, layer in wiring.layers.items():
        if layer.is_depthwise or not (strands := wiring.strands_in(name)):
            continue
        gains = layer.conv.weight.square().sum((2, 3))
        if norm := layer.norm:
            gains *= (norm.weight.square() / (norm.running_var + norm.eps))[:, None]
        incoming = [sum(variances[each.layer][each.number] for each in terms) for terms in wiring.inputs[name]]
        effects = gains.sum(0) * torch.tensor(incoming)
        for strand, share in zip(strands, (effects / (effects.sum() + 1e-12)).tolist(), strict=True):
            usefulness[strand] += share
    return usefulness


def _output_variance(layer: Layer) -> Tensor:
    """Taking what BatchNorm has normalised to be normal."""
    normal = torch.special.ndtri((torch.arange(QUANTILES) + 0.5) / QUANTILES)[:, None]
    return layer.module.act(layer.norm.weight * normal + layer.norm.bias).var(0)


def _match(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> Matched:
    """A strand may be joined in several times, as in SPPF; its first time matches the first, and so on."""

    def numbered(strands: Sequence[Hashable]) -> dict[tuple[Hashable, int], int]:
        times: Counter[Hashable] = Counter()
        places = {}
        for place, strand in enumerate(strands):
            times[strand] += 1
            places[strand, times[strand]] = place
        return places

    own, stock = numbered(ours), numbered(theirs)
    shared = [key for key in own if key in stock]
    return Matched([own[key] for key in shared], [stock[key] for key in shared])


def _copy(source: Layer, layer: Layer, rows: Matched, columns: Matched) -> int:
    """Inputs that the stock layer lacks get zeros, so that they start by changing nothing. Counts what it copied."""
    kept = source.conv.weight[rows.stock][:, columns.stock]
    filters = torch.zeros_like(layer.conv.weight[rows.own])
    filters[:, columns.own] = kept
    layer.conv.weight[rows.own] = filters
    vectors = dict((source.norm or source.conv).state_dict())
    for name, vector in (layer.norm or layer.conv).state_dict().items():
        if vector.ndim == 1:
            vector[rows.own] = vectors[name][rows.stock]
    return kept.numel() + len(rows.own) * (2 if layer.norm else 1)
