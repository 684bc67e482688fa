"""YOLO11's scales and channel groups."""

from functools import partial
from typing import NamedTuple

from nasyolo.families.layout import ModelSpec, split_groups, stages_of
from nasyolo.families.shape import HIGHEST, Shape, scale_channels, scale_repeats


class Scale(NamedTuple):
    widths: tuple[int, int, int, int, int]  # at strides 2 to 32
    repeats: int
    c3k_everywhere: bool = False  # otherwise only C3K_STAGES repeat C3k, and the others a plain bottleneck


SCALES = {
    "yolo11n": Scale((16, 32, 64, 128, 256), 1),
    "yolo11s": Scale((32, 64, 128, 256, 512), 1),
    "yolo11m": Scale((64, 128, 256, 512, 512), 1, c3k_everywhere=True),
    "yolo11l": Scale((64, 128, 256, 512, 512), 2, c3k_everywhere=True),
    "yolo11x": Scale((96, 192, 384, 768, 768), 2, c3k_everywhere=True),
}
C3K_STAGES = ("backbone.p4", "backbone.p5", "neck.stage.bu5")
WIDENING_STAGES = ("backbone.p2", "backbone.p3")  # they already output the next level's width
PSA = "backbone.p5.psa"


def channel_groups(scale: Scale, shape: Shape, classes: int, class_width: int | None) -> dict[str, int]:
    """Return the width of every channel group. An entry that ends in `.heads` counts attention heads instead."""
    widths = {level: scale_channels(width, shape.width) for level, width in enumerate(scale.widths, 1)}
    levels, repeats = shape.levels, range(scale_repeats(scale.repeats, shape.depth))
    groups = {"backbone.stem": widths[1]}
    for stage, level in stages_of(levels).items():
        if ".td" not in stage:
            groups[f"{stage}.down"] = widths[level - 1] if ".bu" in stage else widths[level]
        width = widths[level + 1] if stage in WIDENING_STAGES else widths[level]
        half = width // 4 if stage in WIDENING_STAGES else width // 2
        groups |= split_groups(stage, width, half)
        for unit in (f"{stage}.{index}" for index in repeats):
            if scale.c3k_everywhere or stage in C3K_STAGES:
                groups |= split_groups(unit, half, half // 2)
                groups[f"{unit}.0.middle"] = groups[f"{unit}.1.middle"] = half // 2
            else:
                groups[f"{unit}.middle"] = half // 2

    top = groups[f"backbone.p{levels.high}"]
    groups |= {f"backbone.p{levels.high}.pool.middle": top // 2, f"backbone.p{levels.high}.pool": top}
    if levels.high == HIGHEST:
        # Half of the width goes to equal heads of about 64 channels.
        heads = max(1, top // 2 // 64)
        head_width = top // 2 // heads
        half, keys = heads * head_width, heads * (head_width // 2)
        groups |= split_groups(PSA, top, half)
        for unit in (f"{PSA}.{index}" for index in repeats):
            groups |= {f"{unit}.heads": heads, f"{unit}.key": keys, f"{unit}.value": half, f"{unit}.middle": 2 * half}

    box_width = scale_channels(max(64, widths[3] // 4), shape.head_width)
    class_width = class_width or scale_channels(max(widths[3], min(classes, 100)), shape.head_width)
    for level in levels.detecting:
        groups[f"head.reg.p{level}.middle"] = groups[f"head.reg.p{level}"] = box_width
        groups[f"head.cls.p{level}.middle"] = groups[f"head.cls.p{level}"] = class_width
    return groups


MODELS = {
    name: ModelSpec(
        implementation="nasyolo.families.yolo11.network:Yolo11",
        postprocess="nasyolo.families.nms:non_max_suppression",
        weights_url=f"https://github.com/ultralytics/assets/releases/download/v8.3.0/{name}.pt",
        layer_kind="yolo11",
        ultralytics_graph="nasyolo.families.yolo11.upstream:as_exported",
        channel_groups=partial(channel_groups, scale),
    )
    for name, scale in SCALES.items()
}
