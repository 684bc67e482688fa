"""YOLOX: CSPDarknet, a path-aggregation neck and a decoupled head, with a site wherever attention may go."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from nasyolo.models import MODELS
from nasyolo.models.detector import Detector, Targets
from nasyolo.models.layout import LEVELS
from nasyolo.models.yolox import SCALES
from nasyolo.models.yolox.layers import Bottleneck, CrossStage, Focus, PyramidPool, spatial, unit
from nasyolo.models.yolox.loss import detection_loss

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
    class_predictors = tuple(f"cls_preds.{index}" for index in range(len(LEVELS)))

    def __init__(self, model: str, classes: int, class_width: int | None = None) -> None:
        """Its class branches have one width whatever the classes, so `class_width` has nothing to change."""
        super().__init__(MODELS[model], classes)
        scale = SCALES[model]
        p1, p2, p3, p4, p5 = (scale.stem * factor for factor in (1, 2, 4, 8, 16))

        def down(inputs: int, outputs: int) -> nn.Module:
            return spatial(inputs, outputs, 2, scale.depthwise)

        def body(inputs: int, outputs: int, times: int = 1, shortcut: bool = False) -> nn.Module:
            return CrossStage(inputs, outputs, times * scale.repeats, scale.depthwise, shortcut=shortcut)

        def stage(**layers: nn.Module) -> nn.Module:
            return nn.Sequential(OrderedDict(layers))

        def branches() -> Any:
            return nn.ModuleList(
                nn.Sequential(*(spatial(p3, p3, 1, scale.depthwise) for _ in range(2))) for _ in LEVELS
            )

        def predictors(outputs: int) -> Any:
            return nn.ModuleList(nn.Conv2d(p3, outputs, 1) for _ in LEVELS)

        self.stem = Focus(p1)
        self.stages = nn.ModuleDict(
            {
                "p2": stage(down=down(p1, p2), body=body(p2, p2, shortcut=True)),
                "p3": stage(down=down(p2, p3), body=body(p3, p3, 3, shortcut=True)),
                "p4": stage(down=down(p3, p4), body=body(p4, p4, 3, shortcut=True)),
                "p5": stage(down=down(p4, p5), pool=PyramidPool(p5), body=body(p5, p5)),
                "td4": stage(narrow=unit(p5, p4), body=body(2 * p4, p4)),
                "td3": stage(narrow=unit(p4, p3), body=body(2 * p3, p3)),
                "bu4": stage(down=down(p3, p3), body=body(2 * p3, p4)),
                "bu5": stage(down=down(p4, p4), body=body(2 * p4, p5)),
            }
        )
        self.stems = nn.ModuleList(unit(width, p3) for width in (p3, p4, p5))
        self.cls_convs, self.reg_convs = branches(), branches()
        self.cls_preds, self.reg_preds, self.obj_preds = predictors(classes), predictors(4), predictors(1)

    def maps(self, images: Tensor) -> list[Tensor]:
        """For each level: offsets, log sizes, objectness and classes."""
        maps = []
        for index, (level, x) in enumerate(zip(LEVELS, self._neck(*self._backbone(images)), strict=True)):
            x = self.at(f"head.in.{level}", self.stems[index](self.at(f"neck.out.{level}", x)))
            for_box = self.at(f"head.reg.{level}", self.reg_convs[index](x))
            for_class = self.at(f"head.cls.{level}", self.cls_convs[index](x))
            parts = self.reg_preds[index](for_box), self.obj_preds[index](for_box), self.cls_preds[index](for_class)
            maps.append(torch.cat(parts, 1))
        return maps

    def _backbone(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        p3, p4 = self.through_p4(self.stem(images))
        last = self.stages.p5
        p5 = last.body(last.pool(self.at("backbone.p5", last.down(p4))))
        return self.at("neck.in.p3", p3), self.at("neck.in.p4", p4), self.at("neck.in.p5", p5)

    def _neck(self, p3: Tensor, p4: Tensor, p5: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        top = self.stages.td4.narrow(p5)
        middle = self.stages.td3.narrow(self.merge("td4", interpolate(top, scale_factor=2.0), p4))
        return self.down_and_up(p3, middle, top)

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
        for predictor in (*self.cls_preds, *self.obj_preds):
            predictor.bias.fill_(math.log(PRIOR / (1 - PRIOR)))
        for predictor in self.reg_preds:
            # Centred on its cell and three strides wide, a first guess overlaps its object enough to learn from.
            predictor.bias.copy_(torch.tensor([0.5, 0.5, math.log(3), math.log(3)]))

    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        return ((module, "conv2") for module in self.stage_layers(stage).modules() if isinstance(module, Bottleneck))
