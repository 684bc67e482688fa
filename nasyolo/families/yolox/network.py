"""YOLOX (Ge et al., 2021): CSPDarknet, a path-aggregation neck and a decoupled head, with sites for attention."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import HEAD_KEYS, Detector, Targets
from nasyolo.families.layers import Bottleneck, Conv, Groups, Predictor, PyramidPool, named_sequence
from nasyolo.families.layout import Layout, stages_of
from nasyolo.families.shape import HIGHEST
from nasyolo.families.yolox import SCALES
from nasyolo.families.yolox.loss import detection_loss, imitation_loss

HEAD_MODULES = ("stems", "cls_convs", "reg_convs", "cls_preds", "reg_preds", "obj_preds")
PRIOR = 0.01


def conv3x3(layout: Layout, inputs: Groups, outputs: str, stride: int = 1) -> nn.Module:
    """Return a 3×3 conv. The nano scale splits it into a depthwise and a pointwise one."""
    if not SCALES[layout.model].depthwise:
        return Conv(layout, inputs, outputs, 3, stride)
    return named_sequence(dconv=Conv(layout, inputs, inputs, 3, stride), pconv=Conv(layout, inputs, outputs))


def _by_cell(maps: list[Tensor]) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()


class Focus(nn.Module):
    """The stem. It turns RGB in 0-1 into what the official weights expect: 2×2 patches of BGR in 0-255."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.conv = Conv(layout, 12, "backbone.stem", 3)
        self.takes_patches = True

    def forward(self, x: Tensor) -> Tensor:
        if self.takes_patches:
            x = 255 * x.flip(1)
            x = torch.cat([x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)
        return self.conv(x)

    def fold(self) -> None:
        """Replace the 3×3 conv over patches with an equal 6×6 conv over pixels, which needs no slicing."""
        if not self.takes_patches:
            return
        self.conv, self.takes_patches = folded(self.conv), False
        patched = self.conv.conv
        by_colour_row_column = patched.weight.unflatten(1, (2, 2, 3)).permute(0, 3, 2, 1, 4, 5).flatten(1, 3)
        plain = nn.Conv2d(3, patched.out_channels, 6, 2, 2)
        plain.weight = nn.Parameter(255 * pixel_shuffle(by_colour_row_column, 2).flip(1), requires_grad=False)
        plain.bias = patched.bias
        self.conv.conv = plain


class CSPLayer(nn.Module):
    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__()
        main, skip, bottlenecks = f"{name}.main", f"{name}.skip", list(layout.bottlenecks(name))
        chain = [main, *(output for _, output in bottlenecks)]
        self.conv1 = Conv(layout, layout.inputs[name], main)
        self.conv2 = Conv(layout, layout.inputs[name], skip) if layout.groups[skip] else None
        self.conv3, self.m = Conv(layout, [chain[-1], skip], name), nn.Sequential()
        for inputs, (middle, output) in zip(chain, bottlenecks, strict=False):
            conv1, conv2 = Conv(layout, inputs, middle), conv3x3(layout, middle, output)
            self.m.append(Bottleneck(conv1=conv1, conv2=conv2, shortcut=inputs == output))

    def forward(self, x: Tensor) -> Tensor:
        main = self.m(self.conv1(x))
        return self.conv3(torch.cat((main, self.conv2(x)), 1) if self.conv2 else main)


class Yolox(Detector):
    official_prefixes = {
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
        **{f"head.{part}": part for part in HEAD_MODULES},
    }
    sums_loss = False
    class_predictors = ("cls_preds.{}",)

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__(layout, classes)
        inputs = layout.inputs

        def pool(stage: str) -> nn.Module:
            return PyramidPool(layout, f"{stage}.pool", ("conv1", "conv2"))

        def branch(task: str, level: int) -> nn.Module:
            middle, output = f"head.{task}.p{level}.middle", f"head.{task}.p{level}"
            return nn.Sequential(conv3x3(layout, f"head.in.p{level}", middle), conv3x3(layout, middle, output))

        self.stem, self.stages = Focus(layout), nn.ModuleDict()
        for stage in stages_of(self.levels):
            if (narrow := f"{stage}.narrow") in layout.groups:
                layers: dict[str, nn.Module] = {"narrow": Conv(layout, inputs[narrow], narrow)}
            else:
                layers = {"down": conv3x3(layout, inputs[f"{stage}.down"], f"{stage}.down", 2)}
            if stage == "backbone.p5":
                layers["pool"] = pool(stage)
            self.stages[stage.rpartition(".")[2]] = named_sequence(**layers, body=CSPLayer(layout, stage))
            if stage != "backbone.p5" and f"{stage}.pool" in layout.groups:  # a backbone without P5 ends with the pool
                self.pool = pool(stage)
        self.stems = self.per_level(lambda level: Conv(layout, inputs[f"neck.out.p{level}"], f"head.in.p{level}"))
        self.cls_convs = self.per_level(lambda level: branch("cls", level))
        self.reg_convs = self.per_level(lambda level: branch("reg", level))
        self.cls_preds = self.per_level(lambda level: Predictor(layout, f"head.cls.p{level}", classes))
        self.reg_preds = self.per_level(lambda level: Predictor(layout, f"head.reg.p{level}", 4))
        self.obj_preds = self.per_level(lambda level: Predictor(layout, f"head.reg.p{level}", 1))

    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        last = self.levels.high
        x = self.run_stages(self.stem(images), min(last, HIGHEST - 1))
        if last < HIGHEST:
            return x | {last: self.pool(x[last])}
        p5 = self.stages.p5
        return x | {last: p5.body(p5.pool(self.attend("backbone.p5", p5.down(x[last - 1]))))}

    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Return one map for each level, which holds offsets, log sizes, objectness and class logits."""
        return [torch.cat(self._level_head(level, feature), 1) for level, feature in features.items()]

    def _level_head(self, level: int, feature: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        key = HEAD_KEYS[level]
        x = self.attend(f"head.in.p{level}", self.stems[key](feature))
        box = self.attend(f"head.reg.p{level}", self.reg_convs[key](x))
        score = self.attend(f"head.cls.p{level}", self.cls_convs[key](x))
        return self.reg_preds[key](box), self.obj_preds[key](box), self.cls_preds[key](score)

    def decode(self, maps: list[Tensor]) -> Tensor:
        raw = torch.cat([level.flatten(2) for level in maps], 2)
        corners, strides = (tensor.T.to(raw.dtype) for tensor in self.cells(maps))
        boxes = torch.cat((raw[:, :2] + corners, raw[:, 2:4].exp()), 1) * strides
        return torch.cat((boxes, raw[:, 4:5].sigmoid() * raw[:, 5:].sigmoid()), 1)

    def distances_and_logits(self, level: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        box, objectness, classes = self._level_head(level, feature)
        shifts, halves, scores = box[:, :2] - 0.5, box[:, 2:].exp() / 2, objectness.sigmoid() * classes.sigmoid()
        return torch.cat((halves - shifts, halves + shifts), 1), scores.log() - (1 - scores).log()

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        grids = [(stride, *level.shape[2:]) for stride, level in zip(self.strides, maps, strict=True)]
        return detection_loss(_by_cell(maps), *self.cells(maps), grids, targets, with_l1=not self.mixing)

    def imitation_loss(self, maps: list[Tensor], teacher_maps: list[Tensor]) -> Tensor:
        return imitation_loss(_by_cell(maps), _by_cell(teacher_maps))

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                # Start each SiLU in its nearly linear part. With biases at zero, this deep and thin network stalls on
                # some seeds for longer than a trial lasts, and any change to it then looks like a large gain.
                module.bias.fill_(1)
        for predictor in (*self.cls_preds.values(), *self.obj_preds.values()):
            predictor.bias.fill_(math.log(PRIOR / (1 - PRIOR)))
        for predictor in self.reg_preds.values():
            # A first box that is centred on its cell and three strides wide overlaps its object enough to learn.
            predictor.bias.copy_(torch.tensor([0.5, 0.5, math.log(3), math.log(3)]))
