"""YOLO11: its backbone, neck and head, with a site wherever attention may go."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from nasyolo.families.detector import HEAD_KEYS, Detector, Targets
from nasyolo.families.layers import Conv, Predictor, PyramidPool, named_sequence
from nasyolo.families.layout import Layout, stages_of
from nasyolo.families.shape import HIGHEST
from nasyolo.families.yolo11 import PSA
from nasyolo.families.yolo11.layers import C2PSA, C2f
from nasyolo.families.yolo11.loss import BINS, Grid, detection_loss, imitation_loss

# Turns the distances to the left, top, right and bottom into a centre and a size.
TO_BOX = (-0.5, 0, 1, 0), (0, -0.5, 0, 1), (0.5, 0, 1, 0), (0, 0.5, 0, 1)


def official_names(head: Mapping[str, str], *, has_psa: bool = True) -> dict[str, str]:
    """Return the name here of each layer of Ultralytics, which numbers its upsamplings and concatenations too."""
    backbone = [f"stages.p{level}.{part}" for level in (2, 3, 4, 5) for part in ("down", "body")]
    top_down = [name for level in (4, 3) for name in ("", "", f"stages.td{level}.body")]
    bottom_up = [name for level in (4, 5) for name in (f"stages.bu{level}.down", "", f"stages.bu{level}.body")]
    layers = ["stem", *backbone, "sppf", *["psa"] * has_psa, *top_down, *bottom_up]
    names = {f"model.{number}": name for number, name in enumerate(layers) if name}
    return names | {f"model.{len(layers)}.{official}": name for official, name in head.items()}


class Yolo11(Detector):
    head_names = {"cv2": "box_branches", "cv3": "class_branches", "dfl.conv": "bins"}
    official_prefixes = official_names(head_names)
    sums_loss = True
    class_predictors: ClassVar[Sequence[str]] = ("class_branches.{}.2",)
    bins_per_side = BINS  # each side of a box is a distribution over these. With one, it is a plain distance.
    bins_to_box: Tensor
    bins_to_sides: Tensor

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__(layout, classes)

        def branch(task: str, conv: Callable[[str, str], nn.Module], outputs: int, level: int) -> nn.Module:
            inputs, name = layout.group_at(f"head.in.p{level}"), f"head.{task}.p{level}"
            convs = conv(inputs, f"{name}.middle"), conv(f"{name}.middle", name)
            return nn.Sequential(*convs, Predictor(layout, name, outputs))

        self.stem, self.stages = Conv(layout, 3, "backbone.stem", 3, 2), nn.ModuleDict()
        for stage in stages_of(self.levels):
            down = f"{stage}.down"
            layers = {"down": Conv(layout, layout.inputs[down], down, 3, 2)} if down in layout.groups else {}
            self.stages[stage.rpartition(".")[2]] = named_sequence(**layers, body=C2f(layout, stage))
        sppf = PyramidPool(layout, f"backbone.p{self.levels.high}.pool", ("cv1", "cv2"))
        if self.levels.high == HIGHEST:
            self.sppf, self.psa = sppf, C2PSA(layout, PSA) if PSA in layout.groups else nn.Identity()
        else:
            self.pool = sppf  # under another name, so that it does not load P5's weights
        bins = self.bins_per_side
        self.box_branches = self.per_level(partial(branch, "reg", partial(Conv, layout, kernel=3), 4 * bins))
        self.class_branches = self.per_level(partial(branch, "cls", self.class_conv, classes))
        values = torch.arange(bins, dtype=torch.float32)[:, None] if bins > 1 else torch.ones(1, 1)
        if bins > 1:  # checkpoints hold this fixed conv, which takes a side's mean
            self.bins = nn.Conv2d(bins, 1, 1, bias=False).requires_grad_(False)
            self.bins.weight.data = values.view(1, bins, 1, 1)
        # One product takes the means of the four sides, and turns them into a box.
        for name, matrix in {"bins_to_box": torch.tensor(TO_BOX), "bins_to_sides": torch.eye(4)}.items():
            self.register_buffer(name, torch.kron(matrix, values), persistent=False)

    def class_conv(self, inputs: str, outputs: str) -> nn.Module:
        return nn.Sequential(Conv(self.layout, inputs, inputs, 3), Conv(self.layout, inputs, outputs))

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
        logits = torch.cat([level.flatten(2) for level in maps[levels : 2 * levels]], 2)
        corners, strides = (tensor.T.to(sides.dtype) for tensor in self.cells(maps[:levels]))
        offsets = (self._weights_of_bins(sides, 2) @ self.bins_to_box).transpose(1, 2)
        boxes = (offsets + torch.cat((corners + 0.5, torch.zeros_like(corners)))) * strides
        return torch.cat((boxes, logits.sigmoid()), 1)

    def _weights_of_bins(self, sides: Tensor, last_axis: int) -> Tensor:
        if self.bins_per_side == 1:
            return sides
        return sides.unflatten(last_axis, (4, self.bins_per_side)).softmax(last_axis + 1).flatten(last_axis)

    def distances_and_logits(self, level: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        sides, logits, *_ = self.head({level: feature})
        return (self._weights_of_bins(sides.permute(0, 2, 3, 1), 3) @ self.bins_to_sides).permute(0, 3, 1, 2), logits

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        return detection_loss(*self.by_cell(maps)[0], self.grid(maps), targets)

    def imitation_loss(self, maps: list[Tensor], teacher_maps: list[Tensor]) -> Tensor:
        heads = zip(self.by_cell(maps), self.by_cell(teacher_maps), strict=True)
        return torch.stack([imitation_loss(*own, *teachers) for own, teachers in heads]).mean()

    def grid(self, maps: list[Tensor]) -> Grid:
        corners, strides = self.cells(maps[: len(self.strides)])
        return Grid(corners + 0.5, strides, self.strides)

    def by_cell(self, maps: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return each head's sides and logits, with a row for each cell."""
        rows, levels = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], len(self.strides)
        parts = [torch.cat(rows[start : start + levels], 1).float() for start in range(0, len(rows), levels)]
        return list(zip(parts[::2], parts[1::2], strict=True))

    @torch.no_grad()
    def set_priors(self, height: int, width: int) -> None:
        branches, bins = (self.box_branches.values(), self.class_branches.values()), self.bins_per_side
        for stride, box, score in zip(self.strides, *branches, strict=True):
            # Flat bins would start every box 15 strides wide, which overlaps little and so learns slowly.
            box[2].bias.copy_((-0.5 * torch.arange(bins)).repeat(4) if bins > 1 else 2.0)
            objects_per_cell = min(0.05, 5 / self.classes / (height * width / stride**2))
            score[2].bias.fill_(math.log(objects_per_cell))
