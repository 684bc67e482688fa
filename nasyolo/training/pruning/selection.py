"""Chooses the channels to remove: block by block, those with the least saliency for the latency that they cost."""

import math
from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from nasyolo.blocks import BLOCKS
from nasyolo.families.channels import Widths, heads_of, is_removable, prunable, with_channels
from nasyolo.families.layout import bottleneck_sites
from nasyolo.space import Architecture
from nasyolo.training.pruning.cost import CostModel

# CPU and GPU kernels work on this many channels at once, so a narrower block saves FLOPs and no time.
BLOCK = 16

# For each group, the indices of the channels that stay.
type Kept = dict[str, np.ndarray]


def removals(
    architecture: Architecture, saliency: Mapping[str, np.ndarray], cost: CostModel, floor: Widths
) -> Iterator[tuple[Kept, dict[str, int]]]:
    """Yield the kept channels and the widths after each removal. A group that `floor` does not name may reach 0."""
    kept = {group: np.arange(len(values)) for group, values in saliency.items()}
    widths = {group: len(values) for group, values in saliency.items()}
    multiples = _multiples(architecture, widths)
    while True:
        options = []
        for group, width in prunable(widths).items():
            narrower = max(floor.get(group, 0), (width - 1) // multiples[group] * multiples[group])
            if narrower < width and (narrower or is_removable(widths, group)):
                # Attention heads stay equal, so each gives up its own least useful channels.
                by_head = kept[group].reshape(heads := heads_of(widths, group), -1)
                ranked = np.take_along_axis(by_head, saliency[group][by_head].argsort(1, kind="stable"), 1)
                lost, staying = np.split(ranked, [(width - narrower) // heads], 1)
                options.append((group, staying, saliency[group][lost].sum(), with_channels(widths, {group: narrower})))
        if not options:
            return
        now, *after = cost.predict([widths, *(option[3] for option in options)])
        prices = [(option[2] + 1e-30) / max(now - then, 1e-9) for option, then in zip(options, after, strict=True)]
        group, staying, _, widths = options[int(np.argmin(prices))]
        kept = {name: indices[: widths[name]] for name, indices in (kept | {group: np.sort(staying, None)}).items()}
        yield kept, widths


def smallest_table(architecture: Architecture) -> dict[str, int]:
    """Return the table at which `removals` ends, whatever the saliency."""
    widths = dict(architecture.unpruned().layout.groups)
    multiples = _multiples(architecture, widths)
    while removed := {g: 0 for g, width in prunable(widths).items() if width and is_removable(widths, g)}:
        widths = with_channels(widths, removed)
    return {group: min(width, multiples[group]) for group, width in prunable(widths).items()}


def _multiples(architecture: Architecture, widths: Widths) -> dict[str, int]:
    """Return the steps in which each group may narrow. Attention heads and the blocks on a group must divide it."""
    layout = architecture.unpruned().layout
    multiples = {group: math.lcm(BLOCK, heads_of(widths, group)) for group in widths}
    for site, block in architecture.attention:
        kind, stage = BLOCKS[block.name], bottleneck_sites(layout.shape.levels).get(site)
        for group in [g for pair in layout.bottlenecks(stage) for g in pair] if stage else [layout.group_at(site)]:
            steps = count(step := math.lcm(multiples[group], kind.channel_multiple), step)
            multiples[group] = next(
                n
                for n in steps
                if n >= widths[group] or not any(kind.options[k].misfit(v, n) for k, v in block.options)
            )
    return multiples
