"""YOLO11's scales and sites."""

from dataclasses import dataclass
from functools import partial

from nasyolo.families.layout import Layout, Model, inside, last_neck_site, stages_of
from nasyolo.families.shape import Shape, channels_times, repeats_times


@dataclass(frozen=True)
class Scale:
    widths: tuple[int, int, int, int, int]  # at strides 2 to 32
    repeats: int
    nested: bool  # every stage holds C3k units, where n and s have plain bottlenecks in most

    def is_nested(self, stage: str) -> bool:
        return self.nested or stage in ("backbone.p4", "backbone.p5", "neck.stage.bu5")


SCALES = {
    "yolo11n": Scale((16, 32, 64, 128, 256), 1, False),
    "yolo11s": Scale((32, 64, 128, 256, 512), 1, False),
    "yolo11m": Scale((64, 128, 256, 512, 512), 1, True),
    "yolo11l": Scale((64, 128, 256, 512, 512), 2, True),
    "yolo11x": Scale((96, 192, 384, 768, 768), 2, True),
}
EXPANSION = {"backbone.p2": 0.25, "backbone.p3": 0.25}
DEFAULT_EXPANSION = 0.5


def _layout(name: str, shape: Shape) -> Layout:
    scale, levels, stages = SCALES[name], shape.levels, stages_of(shape.levels)
    widths = {level: channels_times(width, shape.width) for level, width in enumerate(scale.widths, 1)}
    repeats = repeats_times(scale.repeats, shape.depth)
    channels = {stage: widths[level] for stage, level in stages.items()}
    # The two shallow stages already put out the next level's width.
    channels |= {stage: widths[stages[stage] + 1] for stage in EXPANSION if stage in stages}
    box_width, class_width = (channels_times(own, shape.head_width) for own in (max(64, widths[3] // 4), widths[3]))
    for level in levels.detecting:
        lateral = channels[f"backbone.p{level}"]
        own = {"neck.in": lateral, "head.cls": class_width, "head.reg": box_width}
        own |= dict.fromkeys(("neck.out", "head.in"), widths[level] if levels.top_down else lateral)
        if level > levels.low:
            own["neck.fuse"] = widths[level - 1]
        elif levels.top_down:
            own["neck.fuse"] = channels[f"backbone.p{level + 1}"] if level + 1 == levels.high else widths[level + 1]
        channels |= {f"{part}.p{level}": width for part, width in own.items()}
    # A nested stage halves its width around its bottlenecks, and a plain one in the middle of each.
    hidden = {stage: int(channels[stage] * EXPANSION.get(stage, DEFAULT_EXPANSION)) for stage in stages}
    channels |= {inside(stage): width // 2 if scale.is_nested(stage) else width for stage, width in hidden.items()}
    heads = [(f"neck.out.p{level}", f"head.in.p{level}") for level in levels.detecting]
    return Layout(
        model=name,
        shape=shape,
        form=("yolo11", scale.nested, widths[1], widths[2], repeats, *channels.items()),
        widths=widths,
        repeats=dict.fromkeys(stages, repeats),
        channels=channels,
        bottleneck_middles={inside(stage): width // 2 for stage, width in hidden.items()},
        adjacent=(*heads[:-1], (last_neck_site(levels), *heads[-1])),
    )


MODELS = {
    name: Model(
        implementation="nasyolo.families.yolo11.network:Yolo11",
        weights_url=f"https://github.com/ultralytics/assets/releases/download/v8.3.0/{name}.pt",
        layout=partial(_layout, name),
    )
    for name in SCALES
}
