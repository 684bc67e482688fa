"""What is known of a stock model without building it."""

from collections.abc import Mapping
from dataclasses import dataclass

LEVELS = ("p3", "p4", "p5")
BACKBONE_STAGES = tuple(f"backbone.{level}" for level in ("p2", *LEVELS))
NECK_STAGES = tuple(f"neck.stage.{stage}" for stage in ("td4", "td3", "bu4", "bu5"))
REPVGG_SITES = (*BACKBONE_STAGES, *NECK_STAGES)
# The site in each bottleneck of a stage, and that stage.
INSIDE = {f"inside.{stage.replace('.stage', '')}": stage for stage in REPVGG_SITES}
ATTENTION_SITES = (
    *BACKBONE_STAGES,
    *(f"neck.{part}.{level}" for part in ("in", "fuse") for level in LEVELS),
    *NECK_STAGES,
    *(f"{part}.{level}" for part in ("neck.out", "head.in", "head.cls", "head.reg") for level in LEVELS),
    *INSIDE,
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    name: str
    # "module:Class" of a Detector, which takes this model's name and the number of classes.
    implementation: str
    weights_url: str
    # The width of the feature at each attention site, for a number of classes that does not widen the head.
    channels: Mapping[str, int]
    # For each inside.* site, the width between the two convs of a bottleneck.
    bottleneck_middles: Mapping[str, int]
    # Runs of sites with no layer between them: one block builds the same network at any site of its run.
    adjacent: tuple[tuple[str, ...], ...]

    def position(self, site: str) -> str:
        return next((run[0] for run in self.adjacent if site in run), site)


def at_levels(widths: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Spells out `{"neck.in": (a, b, c)}` as the widths of neck.in.p3, p4 and p5."""
    return {f"{part}.{level}": width for part, own in widths.items() for level, width in zip(LEVELS, own, strict=True)}


def neck_stage_widths(p3: int, p4: int, p5: int) -> dict[str, int]:
    return dict(zip(NECK_STAGES, (p4, p3, p4, p5), strict=True))
