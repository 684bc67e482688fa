"""YOLO11 as a graph of Ultralytics' layers, with a site between them wherever attention may go."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from nasyolo.models import MODELS
from nasyolo.models.detector import Detector, Targets
from nasyolo.models.layout import LEVELS, at_levels
from nasyolo.models.yolo11 import DEFAULT_EXPANSION, EXPANSION, SCALES
from nasyolo.models.yolo11.loss import BINS, detection_loss
from nasyolo.models.yolo11.upstream import C2PSA, SPPF, Bottleneck, C3k2, Conv, DWConv

OFFICIAL_LAYERS = {
    "0": "stem",
    "1": "stages.p2.down",
    "2": "stages.p2.body",
    "3": "stages.p3.down",
    "4": "stages.p3.body",
    "5": "stages.p4.down",
    "6": "stages.p4.body",
    "7": "stages.p5.down",
    "8": "stages.p5.body",
    "9": "sppf",
    "10": "psa",
    "13": "stages.td4.body",
    "16": "stages.td3.body",
    "17": "stages.bu4.down",
    "19": "stages.bu4.body",
    "20": "stages.bu5.down",
    "22": "stages.bu5.body",
    "23.cv2": "box_branches",
    "23.cv3": "class_branches",
    "23.dfl.conv": "bins",
}


class Yolo11(Detector):
    official_prefixes: ClassVar = {f"model.{layer}": name for layer, name in OFFICIAL_LAYERS.items()}
    class_layers = "class_branches."
    class_predictors = tuple(f"class_branches.{index}.2" for index in range(len(LEVELS)))

    def __init__(self, model: str, classes: int, class_width: int | None = None) -> None:
        scale, channels = SCALES[model], dict(MODELS[model].channels)
        p1, p2, p3, p4, p5 = scale.widths
        box_width, class_width = channels["head.reg.p3"], class_width or max(p3, min(classes, 100))
        super().__init__(
            replace(MODELS[model], channels=channels | at_levels({"head.cls": (class_width,) * 3})), classes
        )

        def stage(site: str, inputs: int, down: tuple[int, int] | None = None) -> nn.Sequential:
            layers = OrderedDict({"down": Conv(*down, 3, 2)} if down else {})
            expansion = EXPANSION.get(site, DEFAULT_EXPANSION)
            layers["body"] = C3k2(inputs, channels[site], scale.repeats, scale.is_nested(site), expansion)
            return nn.Sequential(layers)

        self.stem = Conv(3, p1, 3, 2)
        self.stages = nn.ModuleDict(
            {
                "p2": stage("backbone.p2", p2, down=(p1, p2)),
                "p3": stage("backbone.p3", p3, down=(p3, p3)),
                "p4": stage("backbone.p4", p4, down=(p4, p4)),
                "p5": stage("backbone.p5", p5, down=(p4, p5)),
                "td4": stage("neck.stage.td4", p5 + p4),
                "td3": stage("neck.stage.td3", p4 + p4),
                "bu4": stage("neck.stage.bu4", p3 + p4, down=(p3, p3)),
                "bu5": stage("neck.stage.bu5", p4 + p5, down=(p4, p4)),
            }
        )
        self.sppf = SPPF(p5, p5, 5)
        self.sppf.cv1.act = nn.SiLU()  # the class's own default is YOLO26's, which has none
        self.psa = C2PSA(p5, p5, scale.repeats)
        self.box_branches: Any = nn.ModuleList(
            nn.Sequential(Conv(width, box_width, 3), Conv(box_width, box_width, 3), nn.Conv2d(box_width, 4 * BINS, 1))
            for width in (p3, p4, p5)
        )
        self.class_branches: Any = nn.ModuleList(
            nn.Sequential(
                _separable(width, class_width), _separable(class_width, class_width), nn.Conv2d(class_width, classes, 1)
            )
            for width in (p3, p4, p5)
        )
        # Each side of a box is a distribution over bins; this fixed conv takes its mean.
        self.bins = nn.Conv2d(BINS, 1, 1, bias=False).requires_grad_(False)
        self.bins.weight.data = torch.arange(BINS, dtype=torch.float32).view(1, BINS, 1, 1)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps, module.momentum = 1e-3, 0.03

    def maps(self, images: Tensor) -> list[Tensor]:
        """Three box maps, then three class maps."""
        boxes, scores = [], []
        features = self._neck(*self._backbone(images))
        for level, x, box, score in zip(LEVELS, features, self.box_branches, self.class_branches, strict=True):
            x = self.at(f"head.in.{level}", self.at(f"neck.out.{level}", x))
            boxes.append(box[2](self.at(f"head.reg.{level}", box[1](box[0](x)))))
            scores.append(score[2](self.at(f"head.cls.{level}", score[1](score[0](x)))))
        return boxes + scores

    def _backbone(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        p3, p4 = self.through_p4(self.stem(images))
        p5 = self.psa(self.sppf(self.at("backbone.p5", self.stages.p5(p4))))
        return self.at("neck.in.p3", p3), self.at("neck.in.p4", p4), self.at("neck.in.p5", p5)

    def _neck(self, p3: Tensor, p4: Tensor, p5: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.down_and_up(p3, self.merge("td4", interpolate(p5, scale_factor=2.0), p4), p5)

    def decode(self, maps: list[Tensor]) -> Tensor:
        sides, logits = _flatten(maps)
        corners, strides = (tensor.T.to(sides.dtype) for tensor in self.cells(maps[:3]))
        distances = self.bins(sides.view(sides.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1))[:, 0]
        before, after = distances[:, :2], distances[:, 2:]
        boxes = torch.cat((corners + 0.5 + (after - before) / 2, before + after), 1) * strides
        return torch.cat((boxes, logits.sigmoid()), 1)

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        sides, logits = (tensor.float().transpose(1, 2).contiguous() for tensor in _flatten(maps))
        corners, strides = self.cells(maps[:3])
        return detection_loss(sides, logits, corners + 0.5, strides, self.strides, targets)

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        for stride, box, score in zip(self.strides, self.box_branches, self.class_branches, strict=True):
            # Flat bins would start every box 15 strides wide, which overlaps little and so learns slowly.
            box[2].bias.copy_((-0.5 * torch.arange(BINS)).repeat(4))
            objects_per_cell = min(0.05, 5 / self.classes / (height * width / stride**2))
            score[2].bias.fill_(math.log(objects_per_cell))

    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        return ((module, "cv2") for module in self.stage_layers(stage).modules() if isinstance(module, Bottleneck))


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(DWConv(inputs, inputs, 3), Conv(inputs, outputs, 1))


def _flatten(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Box bins [B, 4 × BINS, N] and class logits [B, classes, N] over all levels."""
    flat = [level.flatten(2) for level in maps]
    return torch.cat(flat[:3], 2), torch.cat(flat[3:], 2)
