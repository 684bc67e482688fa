"""What is known of a model without building it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache

from nasyolo.families.shape import HIGHEST, LOWEST, Levels, Shape


def stages_of(levels: Levels) -> dict[str, int]:
    """In the order in which they run, with the level of each."""
    return (
        {f"backbone.p{level}": level for level in levels.backbone}
        | {f"neck.stage.td{level}": level for level in levels.top_down}
        | {f"neck.stage.bu{level}": level for level in levels.bottom_up}
    )


def inside(stage: str) -> str:
    """The site in each bottleneck of that stage."""
    return f"inside.{stage.replace('.stage', '')}"


@cache
def sites_of(levels: Levels) -> tuple[str, ...]:
    def at_levels(*parts: str) -> list[str]:
        return [f"{part}.p{level}" for part in parts for level in levels.detecting]

    stages = list(stages_of(levels))
    backbone, neck = stages[: len(levels.backbone)], stages[len(levels.backbone) :]
    entering = at_levels("neck.in", "neck.fuse") if neck else at_levels("neck.in")
    return *backbone, *entering, *neck, *at_levels("neck.out", "head.in", "head.cls", "head.reg"), *map(inside, stages)


# All that any shape has.
REPVGG_SITES = tuple(stages_of(Levels(LOWEST, HIGHEST)))
ATTENTION_SITES = sites_of(Levels(LOWEST, HIGHEST))
INSIDE = {inside(stage): stage for stage in REPVGG_SITES}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One model in one shape."""

    model: str
    shape: Shape
    # Equal for two layouts exactly when they build the same layers.
    form: Hashable
    # At strides 2, 4, 8 and so on.
    widths: Mapping[int, int]
    repeats: Mapping[str, int]  # of each stage's bottleneck
    # The width of the feature at each attention site, for a number of classes that does not widen the head.
    channels: Mapping[str, int]
    # For each inside.* site, the width between the two convs of a bottleneck.
    bottleneck_middles: Mapping[str, int]
    # Runs of sites with no layer between them: one block builds the same network at any site of its run.
    adjacent: tuple[tuple[str, ...], ...]

    @property
    def name(self) -> str:
        return f"{self.model} ({shape})" if (shape := str(self.shape)) else self.model

    def position(self, site: str) -> str:
        return next((run[0] for run in self.adjacent if site in run), site)


@dataclass(frozen=True, kw_only=True)
class Model:
    # "module:Class" of a Detector, which takes a layout and the number of classes.
    implementation: str
    weights_url: str
    layout: Callable[[Shape], Layout] = field(repr=False)


def last_neck_site(levels: Levels) -> str:
    """Only the highest level's head reads it."""
    return f"neck.stage.bu{levels.high}" if levels.bottom_up else f"neck.in.p{levels.high}"
