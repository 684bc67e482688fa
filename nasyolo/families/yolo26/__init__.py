"""YOLO26's scales and channel groups. It trains two heads, and a model's name says which of them is deployed."""

from dataclasses import replace
from functools import partial

from nasyolo.families import yolo11
from nasyolo.families.layout import ModelSpec
from nasyolo.families.shape import Shape, scale_repeats
from nasyolo.families.yolo11 import RELEASES, UPSTREAM, Scale, attention_groups, body_groups, head_groups

SCALES = {name.replace("11", "26"): scale for name, scale in yolo11.SCALES.items()}
C3K_STAGES = ("backbone.p4", "backbone.p5", *(f"neck.stage.{name}" for name in ("td4", "td3", "td2", "bu3", "bu4")))
ATTENTION_STAGE = "neck.stage.bu5"
MIN_BOX_WIDTH = 16


def channel_groups(scale: Scale, shape: Shape, classes: int, class_width: int | None) -> dict[str, int]:
    """The two heads share their groups, so pruning leaves them equally fast."""
    groups = body_groups(scale, shape, C3K_STAGES)
    del groups[f"backbone.p{shape.levels.high}.pool"]  # the pool adds to its input
    if half := groups.get(f"{ATTENTION_STAGE}.main"):
        units = f"{ATTENTION_STAGE}."
        groups = {name: width for name, width in groups.items() if not name.removeprefix(units)[0].isdigit()}
        for index in range(0, 2 * scale_repeats(1, shape.depth), 2):
            groups |= {f"{units}{index}.middle": half // 2} | attention_groups(f"{units}{index + 1}", half)
    return groups | head_groups(scale.widths[2], shape, classes, class_width, MIN_BOX_WIDTH)


# As Ultralytics runs it by default: the one-to-many head, with NMS.
MODELS = {
    name: ModelSpec(
        implementation="nasyolo.families.yolo26.network:Yolo26",
        weights_url=f"{RELEASES}/v8.4.0/{name}.pt",
        layer_kind="yolo26",
        ultralytics_graph=UPSTREAM,
        channel_groups=partial(channel_groups, scale),
    )
    for name, scale in SCALES.items()
}
# As it runs with `nms=False`: the one-to-one head.
END_TO_END = {
    f"{name}-e2e": replace(
        model,
        implementation="nasyolo.families.yolo26.network:Yolo26EndToEnd",
        postprocess="nasyolo.families.postprocess:top_scores",
        layer_kind="yolo26 end to end",
    )
    for name, model in MODELS.items()
}
