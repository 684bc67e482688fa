"""YOLO11 as a graph of Ultralytics' layers, with a site between them wherever attention may go."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from nasyolo.families.detector import HEADS, Detector, Targets
from nasyolo.families.layout import Layout
from nasyolo.families.shape import HIGHEST, channels_times
from nasyolo.families.yolo11 import DEFAULT_EXPANSION, EXPANSION, SCALES
from nasyolo.families.yolo11.loss import BINS, detection_loss
from nasyolo.families.yolo11.upstream import C2PSA, SPPF, Bottleneck, C3k2, Conv, DWConv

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
    sums_loss = True
    units = (*Detector.units, Conv)
    class_predictor = "class_branches.{}.2"

    def __init__(self, layout: Layout, classes: int, class_width: int | None = None) -> None:
        scale, widths, levels = SCALES[layout.model], layout.widths, layout.shape.levels
        for_classes = channels_times(min(classes, 100), layout.shape.head_width)
        class_width = class_width or max(layout.channels[f"head.cls.p{levels.low}"], for_classes)
        channels = {**layout.channels, **{f"head.cls.p{level}": class_width for level in levels.detecting}}
        super().__init__(replace(layout, channels=channels), classes)

        def stage(site: str, inputs: int, down: tuple[int, int] | None = None) -> nn.Sequential:
            layers = OrderedDict({"down": Conv(*down, 3, 2)} if down else {})
            expansion = EXPANSION.get(site, DEFAULT_EXPANSION)
            layers["body"] = C3k2(inputs, channels[site], layout.repeats[site], scale.is_nested(site), expansion)
            return nn.Sequential(layers)

        def box_branch(level: int) -> nn.Module:
            inputs, width = channels[f"head.in.p{level}"], channels[f"head.reg.p{level}"]
            return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), nn.Conv2d(width, 4 * BINS, 1))

        def class_branch(level: int) -> nn.Module:
            first, second = _separable(channels[f"head.in.p{level}"], class_width), _separable(class_width, class_width)
            return nn.Sequential(first, second, nn.Conv2d(class_width, classes, 1))

        self.stem, self.stages = Conv(3, widths[1], 3, 2), nn.ModuleDict()
        latest = {1: widths[1]} | {level: channels[f"backbone.p{level}"] for level in levels.backbone}
        for level in levels.backbone:
            down = latest[level - 1], widths[level]
            self.stages[f"p{level}"] = stage(f"backbone.p{level}", widths[level], down)
        top = latest[levels.high]
        for level in levels.top_down:
            self.stages[f"td{level}"] = stage(f"neck.stage.td{level}", latest[level + 1] + latest[level])
            latest[level] = widths[level]
        for level in levels.bottom_up:
            below = widths[level - 1]
            self.stages[f"bu{level}"] = stage(f"neck.stage.bu{level}", below + latest[level], (below, below))
        pool = SPPF(top, top, 5)
        pool.cv1.act = nn.SiLU()  # the class's own default is YOLO26's, which has none
        if levels.high == HIGHEST:
            self.sppf, self.psa = pool, _attending(top, layout.repeats["backbone.p5"])
        else:
            self.pool = pool  # P5's weights would mean nothing here, so it goes by another name
        self.box_branches, self.class_branches = self.for_each_level(box_branch), self.for_each_level(class_branch)
        # Each side of a box is a distribution over bins; this fixed conv takes its mean.
        self.bins = nn.Conv2d(BINS, 1, 1, bias=False).requires_grad_(False)
        self.bins.weight.data = torch.arange(BINS, dtype=torch.float32).view(1, BINS, 1, 1)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps, module.momentum = 1e-3, 0.03

    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        last = self.levels.high
        x = self.through_stages(self.stem(images), last)
        return x | {last: self.psa(self.sppf(x[last])) if last == HIGHEST else self.pool(x[last])}

    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Each level's box map, then each level's class map."""
        boxes, scores = [], []
        for level, feature in features.items():
            box, score = self.box_branches[HEADS[level]], self.class_branches[HEADS[level]]
            x = self.at(f"head.in.p{level}", feature)
            boxes.append(box[2](self.at(f"head.reg.p{level}", box[1](box[0](x)))))
            scores.append(score[2](self.at(f"head.cls.p{level}", score[1](score[0](x)))))
        return boxes + scores

    def decode(self, maps: list[Tensor]) -> Tensor:
        sides, logits = _flatten(maps)
        corners, strides = (tensor.T.to(sides.dtype) for tensor in self.cells(maps[: len(self.strides)]))
        distances = self.bins(sides.view(sides.shape[0], 4, BINS, -1).transpose(1, 2).softmax(1))[:, 0]
        before, after = distances[:, :2], distances[:, 2:]
        boxes = torch.cat((corners + 0.5 + (after - before) / 2, before + after), 1) * strides
        return torch.cat((boxes, logits.sigmoid()), 1)

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        rows, levels = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], len(self.strides)
        sides, logits = torch.cat(rows[:levels], 1).float(), torch.cat(rows[levels:], 1).float()
        corners, strides = self.cells(maps[:levels])
        return detection_loss(sides, logits, corners + 0.5, strides, self.strides[:2][-1], targets)

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        branches = self.box_branches.values(), self.class_branches.values()
        for stride, box, score in zip(self.strides, *branches, strict=True):
            # Flat bins would start every box 15 strides wide, which overlaps little and so learns slowly.
            box[2].bias.copy_((-0.5 * torch.arange(BINS)).repeat(4))
            objects_per_cell = min(0.05, 5 / self.classes / (height * width / stride**2))
            score[2].bias.fill_(math.log(objects_per_cell))

    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        return ((module, "cv2") for module in self.stage_layers(stage).modules() if isinstance(module, Bottleneck))


def _attending(width: int, repeats: int) -> nn.Module:
    """C2PSA gives half its width to heads of about 64 channels, and fails where they cannot all be alike."""
    half = width // 2
    return C2PSA(width, width, repeats, (half - half % max(1, half // 64) + 0.5) / width)


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(DWConv(inputs, inputs, 3), Conv(inputs, outputs, 1))


def _flatten(maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Box bins [B, 4 × BINS, N] and class logits [B, classes, N] over all levels."""
    flat, levels = [level.flatten(2) for level in maps], len(maps) // 2
    return torch.cat(flat[:levels], 2), torch.cat(flat[levels:], 2)
