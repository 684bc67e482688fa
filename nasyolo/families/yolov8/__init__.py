"""YOLOv8's scales and channel groups."""

from functools import partial

from nasyolo.families.layout import ModelSpec, split_groups, stages_of
from nasyolo.families.shape import Shape, scale_repeats
from nasyolo.families.yolo11 import RELEASES, UPSTREAM, Scale, down_group, head_groups, level_widths, pool_groups

SCALES = {
    "yolov8n": Scale((16, 32, 64, 128, 256), 1),
    "yolov8s": Scale((32, 64, 128, 256, 512), 1),
    "yolov8m": Scale((48, 96, 192, 384, 576), 2),
    "yolov8l": Scale((64, 128, 256, 512, 512), 3),
    "yolov8x": Scale((80, 160, 320, 640, 640), 3),
}
DEEP_STAGES = ("backbone.p3", "backbone.p4")  # twice as deep as the others


def channel_groups(scale: Scale, shape: Shape, classes: int, class_width: int | None) -> dict[str, int]:
    widths = level_widths(scale.widths, shape)
    groups = {"backbone.stem": widths[1]}
    for stage, level in stages_of(shape.levels).items():
        groups |= down_group(stage, level, widths) | split_groups(stage, widths[level], half := widths[level] // 2)
        for index in range(scale_repeats(scale.repeats * (2 if stage in DEEP_STAGES else 1), shape.depth)):
            groups[f"{stage}.{index}.middle"] = half
            if stage.startswith("neck."):  # its bottlenecks have no shortcuts
                groups[f"{stage}.{index}"] = half
    groups |= pool_groups(shape, widths[shape.levels.high])
    return groups | head_groups(scale.widths[2], shape, classes, class_width)


MODELS = {
    name: ModelSpec(
        implementation="nasyolo.families.yolov8.network:YoloV8",
        weights_url=f"{RELEASES}/v8.3.0/{name}.pt",
        layer_kind="yolov8",
        ultralytics_graph=UPSTREAM,
        channel_groups=partial(channel_groups, scale),
    )
    for name, scale in SCALES.items()
}
