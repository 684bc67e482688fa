"""YOLOX's scales and channel groups."""

from functools import partial
from typing import NamedTuple

from nasyolo.families.layout import ModelSpec, split_groups, stages_of
from nasyolo.families.shape import HIGHEST, Shape, scale_channels, scale_repeats


class Scale(NamedTuple):
    stem: int  # the stem's width; each stage doubles it
    repeats: int
    depthwise: bool = False


SCALES = {
    "yolox-nano": Scale(16, 1, depthwise=True),
    "yolox-tiny": Scale(24, 1),
    "yolox-s": Scale(32, 1),
    "yolox-m": Scale(48, 2),
    "yolox-l": Scale(64, 3),
    "yolox-x": Scale(80, 4),
}
RELEASE = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
DEEP_STAGES = ("backbone.p3", "backbone.p4")  # three times as deep as the others
SHORTCUT_STAGES = ("backbone.p2", "backbone.p3", "backbone.p4")


def channel_groups(scale: Scale, shape: Shape, classes: int, class_width: int | None) -> dict[str, int]:
    """Return the width of every channel group. In YOLOX, none depends on `classes` or `class_width`."""
    widths = {level: scale_channels(scale.stem << (level - 1), shape.width) for level in range(1, HIGHEST + 1)}
    levels, groups = shape.levels, {"backbone.stem": widths[1]}
    pool = f"backbone.p{levels.high}.pool"
    pool_groups = {f"{pool}.middle": widths[levels.high] // 2, pool: widths[levels.high]}
    for stage, level in stages_of(levels).items():
        width, half = widths[level], widths[level] // 2
        entry = "narrow" if ".td" in stage else "down"
        groups[f"{stage}.{entry}"] = widths[level - 1] if ".bu" in stage else width
        if stage == "backbone.p5":
            groups |= pool_groups
        groups |= split_groups(stage, width, half)
        for index in range(scale_repeats(scale.repeats * (3 if stage in DEEP_STAGES else 1), shape.depth)):
            groups[f"{stage}.{index}.middle"] = half
            if stage not in SHORTCUT_STAGES:
                groups[f"{stage}.{index}"] = half
    groups |= pool_groups  # a backbone without P5 ends with the pool
    head = ("head.in.p{}", "head.cls.p{}.middle", "head.cls.p{}", "head.reg.p{}.middle", "head.reg.p{}")
    head_width = scale_channels(widths[3], shape.head_width)
    return groups | {name.format(level): head_width for level in levels.detecting for name in head}


MODELS = {
    name: ModelSpec(
        implementation="nasyolo.families.yolox.network:Yolox",
        weights_url=f"{RELEASE}/{name.replace('-', '_')}.pth",
        layer_kind="yolox depthwise" if scale.depthwise else "yolox",
        channel_groups=partial(channel_groups, scale),
    )
    for name, scale in SCALES.items()
}
