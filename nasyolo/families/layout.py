"""Describes a network without building it: its channel groups, how they connect, and its sites.

A channel group is a set of channels whose number can change without changing any other group. Channels that a shortcut
adds together, or that a depthwise conv passes on, are one group. A group has the name of the part that outputs it.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import count, pairwise, takewhile

from nasyolo.families.channels import has_unit
from nasyolo.families.shape import HIGHEST, LOWEST, Levels, Shape

NMS = "nasyolo.families.postprocess:non_max_suppression"
# Matches the groups within a part, as opposed to its output.
INNER_GROUP = re.compile(r"\.(skip|main|middle|\d)")


def stages_of(levels: Levels) -> dict[str, int]:
    """Return each stage's level, in the order in which the stages run."""
    return (
        {f"backbone.p{level}": level for level in levels.backbone}
        | {f"neck.stage.td{level}": level for level in levels.top_down}
        | {f"neck.stage.bu{level}": level for level in levels.bottom_up}
    )


@cache
def bottleneck_sites(levels: Levels) -> dict[str, str]:
    """Return the stage of each `inside.*` site. Such a site is the end of every bottleneck in its stage."""
    return {f"inside.{stage.replace('.stage', '')}": stage for stage in stages_of(levels)}


@cache
def sites_of(levels: Levels) -> tuple[str, ...]:
    """Return the places where an attention block can go."""

    def at_levels(*parts: str) -> list[str]:
        return [f"{part}.p{level}" for part in parts for level in levels.detecting]

    stages = list(stages_of(levels))
    backbone, neck = stages[: len(levels.backbone)], stages[len(levels.backbone) :]
    neck_inputs = at_levels("neck.in", "neck.fuse") if neck else at_levels("neck.in")
    heads = at_levels("neck.out", "head.in", "head.cls", "head.reg")
    return *backbone, *neck_inputs, *neck, *heads, *bottleneck_sites(levels)


REPVGG_SITES = tuple(stages_of(Levels(LOWEST, HIGHEST)))
ATTENTION_SITES = sites_of(Levels(LOWEST, HIGHEST))


@dataclass(frozen=True)
class Layout:
    """One model in one shape. Its widths, its depth and its wiring all follow from `groups`."""

    model: str
    shape: Shape
    layer_kind: str  # tells apart models that build different layers from the same groups
    groups: Mapping[str, int]  # the width of each channel group, with the backbone's in the order in which they run

    @property
    def name(self) -> str:
        return f"{self.model} ({shape})" if (shape := str(self.shape)) else self.model

    @cached_property
    def form(self) -> Hashable:
        """A key that is equal for two layouts exactly when they build the same layers."""
        return self.layer_kind, *self.groups.items()

    @cached_property
    def inputs(self) -> dict[str, list[str]]:
        """The groups that each part of the backbone and the neck reads, and that reach `neck.in` and `neck.out`."""
        levels = self.shape.levels
        backbone = [name for name in self.groups if name.startswith("backbone.") and not INNER_GROUP.search(name)]
        inputs = {part: [previous] for previous, part in pairwise(backbone)}
        latest = {level: f"backbone.p{level}" for level in levels.detecting} | {levels.high: backbone[-1]}
        inputs |= {f"neck.in.p{level}": [group] for level, group in latest.items()}
        for level in levels.top_down:
            stage = f"neck.stage.td{level}"
            if (narrow := f"{stage}.narrow") in self.groups:
                inputs[narrow], latest[level + 1] = [latest[level + 1]], narrow
            inputs[stage], latest[level] = [latest[level + 1], latest[level]], stage
        for level in levels.bottom_up:
            stage, down = f"neck.stage.bu{level}", f"neck.stage.bu{level}.down"
            inputs[down], inputs[stage], latest[level] = [latest[level - 1]], [down, latest[level]], stage
        return inputs | {f"neck.out.p{level}": [group] for level, group in latest.items()}

    def group_at(self, site: str) -> str:
        """Return the channel group at a site. For an `inside.*` site, that is its first bottleneck's output."""
        levels = self.shape.levels
        if stage := bottleneck_sites(levels).get(site):
            return self._first_bottleneck(stage)[1]
        if site == f"backbone.p{levels.high}":  # the last backbone site is just before the pool
            return self.inputs.get(f"{site}.pool", [site])[0]
        if site.startswith("neck.fuse."):  # the resampled input of the stage at that level
            return self.inputs[f"neck.stage.{'td' if int(site[-1]) == levels.low else 'bu'}{site[-1]}"][0]
        return site if site in self.groups else self.inputs[site.replace("head.in", "neck.out")][0]

    @cached_property
    def channels(self) -> dict[str, int]:
        """The width at each site."""
        return {site: self.groups[self.group_at(site)] for site in sites_of(self.shape.levels)}

    @cached_property
    def bottleneck_middles(self) -> dict[str, int]:
        """The width between the two convs of the first bottleneck at each `inside.*` site."""
        sites = bottleneck_sites(self.shape.levels)
        return {site: self.groups[self._first_bottleneck(stage)[0]] for site, stage in sites.items()}

    def _first_bottleneck(self, stage: str) -> tuple[str, str]:
        return next(self.bottlenecks(stage), (f"{stage}.main", f"{stage}.main"))  # pruning may have left none

    def position(self, site: str) -> str:
        """Return the earliest site that no layer separates from this one. A block builds the same network at both."""
        levels = self.shape.levels
        site = site if site in self.groups else site.replace("head.in", "neck.out")
        if site == f"neck.out.p{levels.high}":
            return f"neck.stage.bu{levels.high}" if levels.bottom_up else f"neck.in.p{levels.high}"
        return site

    def repeats(self, part: str) -> Iterator[str]:
        """Yield the names of the units that a part repeats: `PART.0`, `PART.1` and so on."""
        names = (f"{part}.{index}" for index in count())
        return takewhile(partial(has_unit, self.groups), names)

    def is_attention(self, unit: str) -> bool:
        return f"{unit}.value" in self.groups

    def bottlenecks(self, part: str) -> Iterator[tuple[str, str]]:
        """Yield each bottleneck's middle and output group. One with a shortcut outputs the part's `main` group."""
        for name in (name for name in self.repeats(part) if not self.is_attention(name)):
            if f"{name}.middle" in self.groups:
                yield f"{name}.middle", name if name in self.groups else f"{part}.main"
            else:
                yield from self.bottlenecks(name)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    implementation: str  # "module:Class" of a Detector
    postprocess: str = NMS  # "module:function" that turns the network's output into detections
    weights_url: str
    layer_kind: str
    ultralytics_graph: str | None = None  # "module:function" that builds the network as Ultralytics exports it
    channel_groups: Callable[[Shape, int, int | None], dict[str, int]] = field(repr=False)

    @property
    def uses_nms(self) -> bool:
        return self.postprocess == NMS


def split_groups(part: str, width: int, half: int) -> dict[str, int]:
    """Return the groups of a CSP part: the half that skips its inner units, the half that enters them, its output."""
    return {f"{part}.skip": half, f"{part}.main": half, part: width}
