"""YOLO11's scales and channel groups. YOLOv8 and YOLO26 build on this package."""

from collections.abc import Collection, Mapping, Sequence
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
RELEASES = "https://github.com/ultralytics/assets/releases/download"
UPSTREAM = "nasyolo.families.yolo11.upstream:as_exported"


def channel_groups(scale: Scale, shape: Shape, classes: int, class_width: int | None) -> dict[str, int]:
    """Return the width of every channel group. An entry that ends in `.heads` counts attention heads instead."""
    return body_groups(scale, shape, C3K_STAGES) | head_groups(scale.widths[2], shape, classes, class_width)


def body_groups(scale: Scale, shape: Shape, c3k_stages: Collection[str]) -> dict[str, int]:
    """Return the groups of the backbone and the neck."""
    widths, repeats = level_widths(scale.widths, shape), range(scale_repeats(scale.repeats, shape.depth))
    groups = {"backbone.stem": widths[1]}
    for stage, level in stages_of(shape.levels).items():
        width = widths[level + 1] if stage in WIDENING_STAGES else widths[level]
        half = width // 4 if stage in WIDENING_STAGES else width // 2
        groups |= down_group(stage, level, widths) | split_groups(stage, width, half)
        for unit in (f"{stage}.{index}" for index in repeats):
            if scale.c3k_everywhere or stage in c3k_stages:
                groups |= split_groups(unit, half, half // 2)
                groups[f"{unit}.0.middle"] = groups[f"{unit}.1.middle"] = half // 2
            else:
                groups[f"{unit}.middle"] = half // 2
    groups |= pool_groups(shape, top := groups[f"backbone.p{shape.levels.high}"])
    if shape.levels.high == HIGHEST:
        groups |= split_groups(PSA, top, half := attention_groups(PSA, top // 2)[f"{PSA}.value"])
        for index in repeats:
            groups |= attention_groups(f"{PSA}.{index}", half)
    return groups


def level_widths(widths: Sequence[int], shape: Shape) -> dict[int, int]:
    return {level: scale_channels(width, shape.width) for level, width in enumerate(widths, 1)}


def down_group(stage: str, level: int, widths: Mapping[int, int]) -> dict[str, int]:
    return {} if ".td" in stage else {f"{stage}.down": widths[level - 1] if ".bu" in stage else widths[level]}


def pool_groups(shape: Shape, width: int) -> dict[str, int]:
    return {f"backbone.p{shape.levels.high}.pool.middle": width // 2, f"backbone.p{shape.levels.high}.pool": width}


def attention_groups(unit: str, width: int) -> dict[str, int]:
    """The width goes to equal heads of about 64 channels."""
    size = width // (heads := max(1, width // 64))
    widths = {"heads": heads, "key": heads * (size // 2), "value": heads * size, "middle": 2 * heads * size}
    return {f"{unit}.{name}": width for name, width in widths.items()}


def head_groups(
    stock_p3: int, shape: Shape, classes: int, class_width: int | None, min_box_width: int = 64
) -> dict[str, int]:
    p3, groups = scale_channels(stock_p3, shape.width), {}
    box_width = scale_channels(max(min_box_width, p3 // 4), shape.head_width)
    class_width = class_width or scale_channels(max(p3, min(classes, 100)), shape.head_width)
    for level in shape.levels.detecting:
        groups[f"head.reg.p{level}.middle"] = groups[f"head.reg.p{level}"] = box_width
        groups[f"head.cls.p{level}.middle"] = groups[f"head.cls.p{level}"] = class_width
    return groups


MODELS = {
    name: ModelSpec(
        implementation="nasyolo.families.yolo11.network:Yolo11",
        weights_url=f"{RELEASES}/v8.3.0/{name}.pt",
        layer_kind="yolo11",
        ultralytics_graph=UPSTREAM,
        channel_groups=partial(channel_groups, scale),
    )
    for name, scale in SCALES.items()
}
