"""YOLO11's scales and sites."""

from dataclasses import dataclass

from nasyolo.models.layout import INSIDE, Layout, at_levels, neck_stage_widths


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
    channels = {"backbone.p2": p3} | neck_stage_widths(p3, p4, p5)
    channels |= at_levels(dict.fromkeys(("backbone", "neck.in"), (p4, p4, p5)) | {"neck.fuse": (p4, p3, p4)})
    channels |= at_levels(dict.fromkeys(("neck.out", "head.in"), (p3, p4, p5)))
    channels |= at_levels({"head.cls": (p3,) * 3, "head.reg": (max(64, p3 // 4),) * 3})
    # A nested stage halves its width around its bottlenecks, and a plain one in the middle of each.
    middles = {
        site: int(channels[stage] * EXPANSION.get(stage, DEFAULT_EXPANSION)) // 2 for site, stage in INSIDE.items()
    }
    channels |= {site: middles[site] * (1 if scale.is_nested(stage) else 2) for site, stage in INSIDE.items()}
    return Layout(
        name=name,
        implementation="nasyolo.models.yolo11.network:Yolo11",
        weights_url=f"https://github.com/ultralytics/assets/releases/download/v8.3.0/{name}.pt",
        channels=channels,
        bottleneck_middles=middles,
        adjacent=(
            ("neck.out.p3", "head.in.p3"),
            ("neck.out.p4", "head.in.p4"),
            ("neck.stage.bu5", "neck.out.p5", "head.in.p5"),
        ),
    )


LAYOUTS = [_layout(name, scale) for name, scale in SCALES.items()]
