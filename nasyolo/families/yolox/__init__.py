"""YOLOX's scales and sites."""

from dataclasses import dataclass
from functools import partial

from nasyolo.families.layout import Layout, Model, inside, last_neck_site, stages_of
from nasyolo.families.shape import HIGHEST, Shape, channels_times, repeats_times


@dataclass(frozen=True)
class Scale:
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


def _layout(name: str, shape: Shape) -> Layout:
    scale, levels, stages = SCALES[name], shape.levels, stages_of(shape.levels)
    widths = {level: channels_times(scale.stem << (level - 1), shape.width) for level in range(1, HIGHEST + 1)}
    repeats = {
        stage: repeats_times(scale.repeats * (3 if stage in DEEP_STAGES else 1), shape.depth) for stage in stages
    }
    channels = {stage: widths[level] for stage, level in stages.items()}
    for level in levels.detecting:
        own = dict.fromkeys(("neck.in", "neck.out"), widths[level])
        own |= dict.fromkeys(("head.in", "head.cls", "head.reg"), channels_times(widths[3], shape.head_width))
        if levels.top_down:
            own["neck.fuse"] = widths[max(levels.low, level - 1)]
        channels |= {f"{part}.p{level}": width for part, width in own.items()}
    middles = {inside(stage): channels[stage] // 2 for stage in stages}
    return Layout(
        model=name,
        shape=shape,
        form=("yolox", scale.depthwise, widths[1], *repeats.values(), *channels.items()),
        widths=widths,
        repeats=repeats,
        channels=channels | middles,
        bottleneck_middles=middles,
        adjacent=((last_neck_site(levels), f"neck.out.p{levels.high}"),),
    )


MODELS = {
    name: Model(
        implementation="nasyolo.families.yolox.network:Yolox",
        weights_url=f"{RELEASE}/{name.replace('-', '_')}.pth",
        layout=partial(_layout, name),
    )
    for name in SCALES
}
