"""YOLO26: YOLO11's network with plain distances for boxes, and a spare head that only training runs."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from nasyolo.families.detector import HEAD_KEYS, Targets
from nasyolo.families.layout import Layout
from nasyolo.families.yolo11.loss import detection_loss
from nasyolo.families.yolo11.network import Yolo11, official_names

BRANCHES = "box_branches", "class_branches"
HEAD_NAMES = *BRANCHES, *(f"spare.{name}" for name in BRANCHES)
ONE_TO_MANY, ONE_TO_ONE = ("cv2", "cv3"), ("one2one_cv2", "one2one_cv3")
# The one-to-many head's share of the loss, in the first epoch and in the last.
FIRST_SHARE, LAST_SHARE = 0.8, 0.1


class Yolo26(Yolo11):
    official_prefixes = official_names(dict(zip((*ONE_TO_MANY, *ONE_TO_ONE), HEAD_NAMES, strict=True)))
    class_predictors = "class_branches.{}.2", "spare.class_branches.{}.2"
    bins_per_side, deploys_one_to_one = 1, False
    many_share: Tensor  # a CUDA graph reads a tensor again in each replay

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__(layout, classes)
        self.spare: Any = nn.ModuleDict({name: copy.deepcopy(getattr(self, name)) for name in BRANCHES})
        self.register_buffer("many_share", torch.tensor(FIRST_SHARE), persistent=False)

    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Return the deployed head's maps, and then the spare one's. Only the one-to-many head trains the features."""
        if not self.spare:
            return super().head(features)
        detached = {level: feature.detach() for level, feature in features.items()}
        own, others = (detached, features) if self.deploys_one_to_one else (features, detached)
        spare = [branches[HEAD_KEYS[level]](x) for branches in self.spare.values() for level, x in others.items()]
        return super().head(own) + spare

    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor:
        heads, grid = self.by_cell(maps), self.grid(maps)
        many, one = reversed(heads) if self.deploys_one_to_one else heads
        many_loss, one_loss = detection_loss(*many, grid, targets), detection_loss(*one, grid, targets, one_to_one=True)
        return torch.lerp(one_loss, many_loss, self.many_share)

    def enter_phase(self, epoch: float, *, mixing: bool, epochs: int = 1) -> None:
        super().enter_phase(epoch, mixing=mixing)
        progress = min(1, int(min(epoch, epochs)) / max(1, epochs - 1))
        self.many_share.fill_(FIRST_SHARE + (LAST_SHARE - FIRST_SHARE) * progress)

    def set_priors(self, height: int, width: int) -> None:
        super().set_priors(height, width)
        for name, branches in self.spare.items():
            for key, branch in branches.items():
                branch[2].bias.data.copy_(getattr(self, name)[key][2].bias)

    def drop_training_layers(self) -> None:
        self.spare.clear()

    def with_all_heads(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"spare.{name}": tensor for name, tensor in tensors.items() if name.startswith(BRANCHES)} | tensors


class Yolo26EndToEnd(Yolo26):
    official_prefixes = official_names(dict(zip((*ONE_TO_ONE, *ONE_TO_MANY), HEAD_NAMES, strict=True)))
    deploys_one_to_one = True
