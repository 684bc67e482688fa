"""The interface that every detector family offers to the trainer, the search and the export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from nasyolo.blocks.repvgg import RepVGG
from nasyolo.families.activations import SILU
from nasyolo.families.layers import Bottleneck, Conv, make_activation, set_activation
from nasyolo.families.layout import Layout, bottleneck_sites

# Each level's key in the modules of a head. P3 to P5 are numbered as in the official checkpoints.
HEAD_KEYS = {2: "3", 3: "0", 4: "1", 5: "2"}


class Targets(NamedTuple):
    """The boxes of a batch, padded with zeros to the fullest image."""

    boxes: Tensor  # [B, M, 4], corners in pixels
    labels: Tensor  # [B, M]
    counted: Tensor  # [B, M], true for an object to find
    ignored: Tensor  # [B, M], true for a region where nothing is right or wrong

    def padded(self, count: int) -> Targets:
        return Targets(*(pad(field, (0, 0) * (field.ndim - 2) + (0, count - field.shape[1])) for field in self))


class Detector(nn.Module, ABC):
    """Maps RGB in 0-1 to [B, 4 + classes, N]: box centre and size in pixels, then class probabilities."""

    official_prefixes: ClassVar[Mapping[str, str]]  # from tensor names in official checkpoints to the names here
    class_predictors: ClassVar[Sequence[str]]  # each head's conv that outputs class logits, with {} for a level's key
    sums_loss: ClassVar[bool]  # whether the loss is the sum over a batch, and not the mean
    stages: Any  # p2, td3, bu4 and so on: a `body`, after a stride-2 conv `down` unless the stage is top-down

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__()
        self.layout, self.classes, self.levels = layout, classes, layout.shape.levels
        self.strides = tuple(2**level for level in self.levels.detecting)
        self.loaded_parameters = 0  # how many came from pretrained weights
        self.attention = nn.ModuleDict()
        self.mixing, self.activation = False, SILU
        self.phase: Hashable = None  # changes whenever a training step would take another path through the code

    @abstractmethod
    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        """Return the backbone's output at each level."""

    @abstractmethod
    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Return the raw prediction maps."""

    @abstractmethod
    def decode(self, maps: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def distances_and_logits(self, level: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Run one level's head. Return maps of the strides from a cell's centre to its box's sides, and of logits."""

    @abstractmethod
    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor: ...

    @abstractmethod
    def imitation_loss(self, maps: list[Tensor], teacher_maps: list[Tensor]) -> Tensor:
        """Return a loss on the scale of `loss`, with a teacher's predictions for the same cells as its labels."""

    @abstractmethod
    def set_priors(self, height: int, width: int) -> None:
        """Set the biases from which an untrained detector learns fastest at this input size."""

    def features(self, images: Tensor) -> dict[int, Tensor]:
        """Run the backbone and the neck, and return the head's input at each level."""
        levels, backbone = self.levels, self.backbone(images)
        x = {level: self.attend(f"neck.in.p{level}", backbone[level]) for level in levels.detecting}
        for level in levels.top_down:
            if narrow := getattr(self.stages[f"td{level}"], "narrow", None):
                x[level + 1] = narrow(x[level + 1])
            above = interpolate(x[level + 1], scale_factor=2.0)
            above = self.attend(f"neck.fuse.p{level}", above) if level == levels.low else above
            x[level] = self._merge(f"td{level}", above, x[level])
        for level in levels.bottom_up:
            below = self.attend(f"neck.fuse.p{level}", self.stages[f"bu{level}"].down(x[level - 1]))
            x[level] = self._merge(f"bu{level}", below, x[level])
        return {level: self.attend(f"neck.out.p{level}", feature) for level, feature in x.items()}

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.head(self.features(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.maps(images))

    @property
    def loaded_share(self) -> float:
        """The fraction of the parameters, with those of the blocks, that came from pretrained weights."""
        total = sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)
        return min(1.0, self.loaded_parameters / total)

    def drop_training_layers(self) -> None:
        """Remove the layers that only the loss reads."""

    def with_all_heads(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return pretrained tensors, with copies in place of the training layers that a fused file has dropped."""
        return tensors

    def enter_phase(self, epoch: float, *, mixing: bool, epochs: int = 1) -> None:
        """Tell the loss and the blocks how many of the epochs are done, and whether mosaic is still on."""
        self.mixing = mixing
        callbacks = (getattr(module, "on_epoch", None) for module in self.modules())
        self.phase = mixing, *(on_epoch(epoch) for on_epoch in callbacks if callable(on_epoch))

    @classmethod
    def local_name(cls, name: str) -> str:
        """Translate a tensor's name in an official checkpoint. Any other name is returned as it is."""
        for official, local in cls.official_prefixes.items():
            if name.startswith(f"{official}."):
                return local + name.removeprefix(official)
        return name

    def attach(self, site: str, make_block: Callable[[int, int], nn.Module], *, replacing: bool = False) -> None:
        """Put a block at a site. `make_block` is given the block's input width and output width."""

        def block_between(inputs: str, outputs: str) -> nn.Module:
            block = make_block(self.layout.groups[inputs], self.layout.groups[outputs])
            vars(block)["between"] = inputs, outputs  # tells pruning which channels it works on
            return block

        if not (stage := bottleneck_sites(self.levels).get(site)):
            self.attention[site.replace(".", "_")] = block_between(*[self.layout.group_at(site)] * 2)
            return
        bottlenecks = [module for module in self._stage(stage).modules() if isinstance(module, Bottleneck)]
        for bottleneck, (middle, output) in zip(bottlenecks, self.layout.bottlenecks(stage), strict=True):
            block = block_between(middle if replacing else output, output)
            bottleneck[1] = block if replacing else nn.Sequential(bottleneck[1], block)

    def use_activation(self, name: str) -> None:
        if name != self.activation:
            self.activation = name
            set_activation(self, lambda: make_activation(name))

    def add_repvgg(self, stage: str, *, published: bool) -> None:
        """Turn every 3×3 conv of a stage into a RepVGG block."""
        layers = self._stage(stage)
        for name, unit in list(layers.named_modules()):
            if isinstance(unit, Conv) and unit.conv.kernel_size == (3, 3):
                # An identity branch between two groups would tie together channels that pruning keeps apart.
                identity = unit.inputs == unit.outputs or not self.layout.shape.channels
                layers.set_submodule(name, block := RepVGG(unit, published=published, identity=identity))
                vars(block).update(inputs=unit.inputs, outputs=unit.outputs, heads=unit.heads)

    def attend(self, site: str, x: Tensor) -> Tensor:
        """Apply the block at this site, if there is one."""
        key = site.replace(".", "_")
        return self.attention[key](x) if key in self.attention else x

    def run_stages(self, stem: Tensor, last: int) -> dict[int, Tensor]:
        """Run the backbone's stages up to level `last`, and return the output at each level."""
        x = {1: stem}
        for level in range(2, last + 1):
            x[level] = self.attend(f"backbone.p{level}", self.stages[f"p{level}"](x[level - 1]))
        return x

    def per_level(self, make: Callable[[int], nn.Module]) -> Any:
        """Return a ModuleDict with `make(level)` for every level that detects."""
        return nn.ModuleDict({HEAD_KEYS[level]: make(level) for level in self.levels.detecting})

    def _stage(self, stage: str) -> nn.Module:
        return self.stages[stage.rpartition(".")[2]]

    def _merge(self, stage: str, resampled: Tensor, lateral: Tensor) -> Tensor:
        return self.attend(f"neck.stage.{stage}", self.stages[stage].body(torch.cat((resampled, lateral), 1)))

    def cells(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the column and row [N, 2] and the stride [N, 1] of every cell, given one map for each level."""
        corners, strides = [], []
        for level, stride in zip(maps, self.strides, strict=True):
            rows, columns = (torch.arange(int(n), device=level.device, dtype=torch.float32) for n in level.shape[2:])
            corners.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1))
            strides.append(torch.full_like(corners[-1][:, :1], stride))
        return torch.cat(corners), torch.cat(strides)


def gather_rows(table: Tensor, index: Tensor) -> Tensor:
    """Select rows of a [B, N, K] table by a [B, U] index, which gives [B, U, K]."""
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def in_ignored_region(points: Tensor, targets: Targets) -> Tensor:
    """Return a [B, N] mask of the points [N, 2] that lie in one of the image's ignored boxes."""
    left, top, right, bottom = targets.boxes[..., None].unbind(2)
    x, y = points.unbind(1)
    return (targets.ignored[..., None] & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)).any(1)
