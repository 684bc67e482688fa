"""YOLOX's scales and sites."""

from dataclasses import dataclass

from nasyolo.models.layout import INSIDE, Layout, at_levels, neck_stage_widths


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


def _layout(name: str, scale: Scale) -> Layout:
    p2, p3, p4, p5 = (scale.stem * factor for factor in (2, 4, 8, 16))
    channels = {"backbone.p2": p2} | neck_stage_widths(p3, p4, p5)
    channels |= at_levels(dict.fromkeys(("backbone", "neck.in", "neck.out"), (p3, p4, p5)))
    channels |= at_levels(dict.fromkeys(("head.in", "head.cls", "head.reg"), (p3,) * 3) | {"neck.fuse": (p3, p3, p4)})
    inside = {site: channels[stage] // 2 for site, stage in INSIDE.items()}
    return Layout(
        name=name,
        implementation="nasyolo.models.yolox.network:Yolox",
        weights_url=f"{RELEASE}/{name.replace('-', '_')}.pth",
        channels=channels | inside,
        bottleneck_middles=inside,
        adjacent=(("neck.stage.bu5", "neck.out.p5"),),
    )


LAYOUTS = [_layout(name, scale) for name, scale in SCALES.items()]
