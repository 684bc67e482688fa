"""YOLOX: CSPDarknet, a path-aggregation neck and a decoupled head, with a site wherever attention may go."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.families.detector import HEADS, Detector, Targets
from nasyolo.families.layout import Layout
from nasyolo.families.shape import HIGHEST
from nasyolo.families.yolox import SCALES
from nasyolo.families.yolox.layers import Bottleneck, CrossStage, Focus, PyramidPool, spatial, unit
from nasyolo.families.yolox.loss import detection_loss

OFFICIAL_PREFIXES = {
    "backbone.backbone.stem": "stem",
    **{f"backbone.backbone.dark{level}.0": f"stages.p{level}.down" for level in (2, 3, 4, 5)},
    **{f"backbone.backbone.dark{level}.1": f"stages.p{level}.body" for level in (2, 3, 4)},
    "backbone.backbone.dark5.1": "stages.p5.pool",
    "backbone.backbone.dark5.2": "stages.p5.body",
    "backbone.lateral_conv0": "stages.td4.narrow",
    "backbone.C3_p4": "stages.td4.body",
    "backbone.reduce_conv1": "stages.td3.narrow",
    "backbone.C3_p3": "stages.td3.body",
    "backbone.bu_conv2": "stages.bu4.down",
    "backbone.C3_n3": "stages.bu4.body",
    "backbone.bu_conv1": "stages.bu5.down",
    "backbone.C3_n4": "stages.bu5.body",
    **{f"head.{part}": part for part in ("stems", "cls_convs", "reg_convs", "cls_preds", "reg_preds", "obj_preds")},
}
PRIOR = 0.01


class Yolox(Detector):
    official_prefixes = OFFICIAL_PREFIXES
    class_layers = "cls_preds."
    sums_loss = False
    class_predictor = "cls_preds.{}"

    def __init__(self, layout: Layout, classes: int, class_width: int | None = None) -> None:
        """Its class branches have one width whatever the classes, so `class_width` has nothing to change."""
        super().__init__(layout, classes)
        widths, levels, depthwise = layout.widths, self.levels, SCALES[layout.model].depthwise
        head = layout.channels[f"head.in.p{levels.low}"]

        def body(site: str, inputs: int, shortcut: bool = False) -> nn.Module:
            return CrossStage(inputs, layout.channels[site], layout.repeats[site], depthwise, shortcut=shortcut)

        def stage(**layers: nn.Module) -> nn.Module:
            return nn.Sequential(OrderedDict(layers))

        def branch(level: int) -> nn.Module:
            return nn.Sequential(*(spatial(head, head, 1, depthwise) for _ in range(2)))

        def predictors(outputs: int) -> Any:
            return self.for_each_level(lambda level: nn.Conv2d(head, outputs, 1))

        self.stem, self.stages = Focus(widths[1]), nn.ModuleDict()
        for level in levels.backbone:
            down, width = spatial(widths[level - 1], widths[level], 2, depthwise), widths[level]
            pool = {"pool": PyramidPool(width)} if level == HIGHEST else {}
            self.stages[f"p{level}"] = stage(down=down, **pool, body=body(f"backbone.p{level}", width, not pool))
        if levels.high < HIGHEST:
            self.pool = PyramidPool(widths[levels.high])
        for level in levels.top_down:
            narrow = unit(widths[level + 1], widths[level])
            self.stages[f"td{level}"] = stage(narrow=narrow, body=body(f"neck.stage.td{level}", 2 * widths[level]))
        for level in levels.bottom_up:
            below = widths[level - 1]
            down = spatial(below, below, 2, depthwise)
            self.stages[f"bu{level}"] = stage(down=down, body=body(f"neck.stage.bu{level}", 2 * below))
        self.stems = self.for_each_level(lambda level: unit(widths[level], head))
        self.cls_convs, self.reg_convs = self.for_each_level(branch), self.for_each_level(branch)
        self.cls_preds, self.reg_preds, self.obj_preds = predictors(classes), predictors(4), predictors(1)

    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        last = self.levels.high
        x = self.through_stages(self.stem(images), min(last, HIGHEST - 1))
        if last < HIGHEST:
            return x | {last: self.pool(x[last])}
        p5 = self.stages.p5
        return x | {last: p5.body(p5.pool(self.at("backbone.p5", p5.down(x[last - 1]))))}

    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """For each level: offsets, log sizes, objectness and classes."""
        maps = []
        for level, feature in features.items():
            own = HEADS[level]
            x = self.at(f"head.in.p{level}", self.stems[own](feature))
            for_box = self.at(f"head.reg.p{level}", self.reg_convs[own](x))
            for_class = self.at(f"head.cls.p{level}", self.cls_convs[own](x))
            parts = self.reg_preds[own](for_box), self.obj_preds[own](for_box), self.cls_preds[own](for_class)
            maps.append(torch.cat(parts, 1))
        return maps

    def decode(self, maps: list[Tensor]) -> Tensor:
        raw = torch.cat([level.flatten(2) for level in maps], 2)
        corners, strides = (tensor.T.to(raw.dtype) for tensor in self.cells(maps))
        boxes = torch.cat((raw[:, :2] + corners, raw[:, 2:4].exp()), 1) * strides
        return torch.cat((boxes, raw[:, 4:5].sigmoid() * raw[:, 5:].sigmoid()), 1)

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        raw = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
        levels = [(stride, *level.shape[2:]) for stride, level in zip(self.strides, maps, strict=True)]
        return detection_loss(raw, *self.cells(maps), levels, targets, with_l1=not self.mixing)

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                # This starts each SiLU in its nearly straight part. From zero, so deep and thin a network stalls on
                # some seeds for longer than a trial lasts, and any change to it then looks like a large gain.
                module.bias.fill_(1)
        for predictor in (*self.cls_preds.values(), *self.obj_preds.values()):
            predictor.bias.fill_(math.log(PRIOR / (1 - PRIOR)))
        for predictor in self.reg_preds.values():
            # Centred on its cell and three strides wide, a first guess overlaps its object enough to learn from.
            predictor.bias.copy_(torch.tensor([0.5, 0.5, math.log(3), math.log(3)]))

    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        return ((module, "conv2") for module in self.stage_layers(stage).modules() if isinstance(module, Bottleneck))
