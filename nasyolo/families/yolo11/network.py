"""YOLO11: its backbone, neck and head, with a site wherever attention may go."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from nasyolo.families.detector import HEAD_KEYS, Detector, Targets
from nasyolo.families.layers import Conv, Predictor, PyramidPool, named_sequence
from nasyolo.families.layout import Layout, stages_of
from nasyolo.families.shape import HIGHEST
from nasyolo.families.yolo11 import PSA
from nasyolo.families.yolo11.layers import C2PSA, C3k2
from nasyolo.families.yolo11.loss import BINS, detection_loss, imitation_loss


class Yolo11(Detector):
    official_prefixes = {
        "model.0": "stem",
        **{f"model.{2 * level - 3}": f"stages.p{level}.down" for level in (2, 3, 4, 5)},
        **{f"model.{2 * level - 2}": f"stages.p{level}.body" for level in (2, 3, 4, 5)},
        "model.9": "sppf",
        "model.10": "psa",
        "model.13": "stages.td4.body",
        "model.16": "stages.td3.body",
        "model.17": "stages.bu4.down",
        "model.19": "stages.bu4.body",
        "model.20": "stages.bu5.down",
        "model.22": "stages.bu5.body",
        "model.23.cv2": "box_branches",
        "model.23.cv3": "class_branches",
        "model.23.dfl.conv": "bins",
    }
    sums_loss = True
    class_predictor = "class_branches.{}.2"
    bins_to_box: Tensor
    bins_to_sides: Tensor

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__(layout, classes)

        def separable(inputs: str, outputs: str) -> nn.Module:
            return nn.Sequential(Conv(layout, inputs, inputs, 3), Conv(layout, inputs, outputs))

        def branch(task: str, conv: Callable[[str, str], nn.Module], outputs: int, level: int) -> nn.Module:
            inputs, name = layout.group_at(f"head.in.p{level}"), f"head.{task}.p{level}"
            convs = conv(inputs, f"{name}.middle"), conv(f"{name}.middle", name)
            return nn.Sequential(*convs, Predictor(layout, name, outputs))

        self.stem, self.stages = Conv(layout, 3, "backbone.stem", 3, 2), nn.ModuleDict()
        for stage in stages_of(self.levels):
            down = f"{stage}.down"
            layers = {"down": Conv(layout, layout.inputs[down], down, 3, 2)} if down in layout.groups else {}
            self.stages[stage.rpartition(".")[2]] = named_sequence(**layers, body=C3k2(layout, stage))
        sppf = PyramidPool(layout, f"backbone.p{self.levels.high}.pool", ("cv1", "cv2"))
        if self.levels.high == HIGHEST:
            self.sppf, self.psa = sppf, C2PSA(layout, PSA)
        else:
            self.pool = sppf  # under another name, so that it does not load P5's weights
        self.box_branches = self.per_level(partial(branch, "reg", partial(Conv, layout, kernel=3), 4 * BINS))
        self.class_branches = self.per_level(partial(branch, "cls", separable, classes))
        # Each side of a box is a distribution over bins. Checkpoints hold this fixed conv, which takes its mean.
        self.bins = nn.Conv2d(BINS, 1, 1, bias=False).requires_grad_(False)
        self.bins.weight.data = torch.arange(BINS, dtype=torch.float32).view(1, BINS, 1, 1)
        # One product takes the means of left, top, right and bottom, and turns them into a centre and a size.
        to_box = torch.tensor([[-0.5, 0, 1, 0], [0, -0.5, 0, 1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
        for name, matrix in {"bins_to_box": to_box, "bins_to_sides": torch.eye(4)}.items():
            self.register_buffer(name, torch.kron(matrix, self.bins.weight.view(BINS, 1)), persistent=False)

    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        last = self.levels.high
        x = self.run_stages(self.stem(images), last)
        return x | {last: self.psa(self.sppf(x[last])) if last == HIGHEST else self.pool(x[last])}

    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Return each level's box map, then each level's class map."""
        boxes, scores = [], []
        for level, feature in features.items():
            box, score = self.box_branches[HEAD_KEYS[level]], self.class_branches[HEAD_KEYS[level]]
            x = self.attend(f"head.in.p{level}", feature)
            boxes.append(box[2](self.attend(f"head.reg.p{level}", box[1](box[0](x)))))
            scores.append(score[2](self.attend(f"head.cls.p{level}", score[1](score[0](x)))))
        return boxes + scores

    def decode(self, maps: list[Tensor]) -> Tensor:
        levels = len(self.strides)
        # Runtimes are several times faster at a softmax over the last axis.
        sides = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps[:levels]], 1)
        logits = torch.cat([level.flatten(2) for level in maps[levels:]], 2)
        corners, strides = (tensor.T.to(sides.dtype) for tensor in self.cells(maps[:levels]))
        chances = sides.unflatten(2, (4, BINS)).softmax(3).flatten(2)
        offsets = (chances @ self.bins_to_box).transpose(1, 2)
        boxes = (offsets + torch.cat((corners + 0.5, torch.zeros_like(corners)))) * strides
        return torch.cat((boxes, logits.sigmoid()), 1)

    def distances_and_logits(self, level: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        sides, logits = self.head({level: feature})
        chances = sides.permute(0, 2, 3, 1).unflatten(3, (4, BINS)).softmax(4).flatten(3)
        return (chances @ self.bins_to_sides).permute(0, 3, 1, 2), logits

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        corners, strides = self.cells(maps[: len(self.strides)])
        return detection_loss(*self._by_cell(maps), corners + 0.5, strides, self.strides[:2][-1], targets)

    def imitation_loss(self, maps: list[Tensor], teacher_maps: list[Tensor]) -> Tensor:
        return imitation_loss(*self._by_cell(maps), *self._by_cell(teacher_maps))

    def _by_cell(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        rows, levels = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], len(self.strides)
        return torch.cat(rows[:levels], 1).float(), torch.cat(rows[levels:], 1).float()

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        branches = self.box_branches.values(), self.class_branches.values()
        for stride, box, score in zip(self.strides, *branches, strict=True):
            # Flat bins would start every box 15 strides wide, which overlaps little and so learns slowly.
            box[2].bias.copy_((-0.5 * torch.arange(BINS)).repeat(4))
            objects_per_cell = min(0.05, 5 / self.classes / (height * width / stride**2))
            score[2].bias.fill_(math.log(objects_per_cell))
