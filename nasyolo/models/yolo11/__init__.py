"""YOLO11's scales and sites."""

from dataclasses import dataclass

from nasyolo.models.layout import INSIDE, LEVELS, Layout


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


def _layout(name: str, scale: Scale) -> Layout:
    p3, p4, p5 = scale.widths[2:]
    channels = {"backbone.p2": p3, "neck.stage.td4": p4, "neck.stage.td3": p3}
    channels |= {"neck.stage.bu4": p4, "neck.stage.bu5": p5}
    for part, widths in {
        "backbone": (p4, p4, p5),
        "neck.in": (p4, p4, p5),
        "neck.fuse": (p4, p3, p4),
        "neck.out": (p3, p4, p5),
        "head.in": (p3, p4, p5),
        "head.cls": (p3,) * 3,
        "head.reg": (max(64, p3 // 4),) * 3,
    }.items():
        channels |= {f"{part}.{level}": width for level, width in zip(LEVELS, widths, strict=True)}
    for site, stage in INSIDE.items():
        hidden = int(channels[stage] * EXPANSION.get(stage, DEFAULT_EXPANSION))
        channels[site] = hidden // 2 if scale.is_nested(stage) else hidden
    return Layout(
        name,
        "nasyolo.models.yolo11.network:Yolo11",
        f"https://github.com/ultralytics/assets/releases/download/v8.3.0/{name}.pt",
        channels,
        (
            ("neck.out.p3", "head.in.p3"),
            ("neck.out.p4", "head.in.p4"),
            ("neck.stage.bu5", "neck.out.p5", "head.in.p5"),
        ),
    )


LAYOUTS = [_layout(name, scale) for name, scale in SCALES.items()]
