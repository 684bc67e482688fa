"""The interface that every detector family offers to the trainer, the search and the export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nasyolo.blocks.repvgg import RepVGG
from nasyolo.models.layout import INSIDE


class Targets(NamedTuple):
    """The boxes of a batch, padded with zeros to the fullest image."""

    boxes: Tensor  # [B, M, 4], corners in pixels
    labels: Tensor  # [B, M]
    counted: Tensor  # [B, M], true for an object to find
    ignored: Tensor  # [B, M], true for a region where nothing is right or wrong


class Detector(nn.Module, ABC):
    """Takes RGB in 0-1. Gives [B, 4 + classes, N]: centre, width and height in pixels, then class probabilities."""

    strides = (8, 16, 32)

    def __init__(self, classes: int, channels: Mapping[str, int]) -> None:
        super().__init__()
        self.classes = classes
        self.channels = channels
        self.attention = nn.ModuleDict()

    @abstractmethod
    def maps(self, images: Tensor) -> list[Tensor]:
        """The head's raw outputs."""

    @abstractmethod
    def decode(self, maps: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor: ...

    @abstractmethod
    def set_priors(self, height: int, width: int) -> None:
        """Start the head's biases at what an untrained detector should expect at this input size."""

    @abstractmethod
    def stage_layers(self, stage: str) -> nn.Module:
        """A stage together with the stride-2 conv that feeds it."""

    @abstractmethod
    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        """Each bottleneck of a stage, and the name of its second conv."""

    @abstractmethod
    def own_name(self, official: str) -> str:
        """This network's name for a tensor of an official checkpoint."""

    @abstractmethod
    def depends_on_classes(self, name: str) -> bool:
        """Whether this tensor's shape may change with the number of classes."""

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.maps(images))

    def at(self, site: str, x: Tensor) -> Tensor:
        key = site.replace(".", "_")
        return self.attention[key](x) if key in self.attention else x

    def attach(self, site: str, make_block: Callable[[int], nn.Module]) -> None:
        if site not in INSIDE:
            self.attention[site.replace(".", "_")] = make_block(self.channels[site])
            return
        for bottleneck, name in list(self.bottleneck_ends(INSIDE[site])):
            setattr(bottleneck, name, nn.Sequential(getattr(bottleneck, name), make_block(self.channels[site])))

    def add_repvgg(self, stage: str) -> None:
        layers = self.stage_layers(stage)
        unit: Any
        for name, unit in list(layers.named_modules()):
            if isinstance(getattr(unit, "conv", None), nn.Conv2d) and unit.conv.kernel_size == (3, 3):
                layers.set_submodule(name, RepVGG(unit))

    def cells(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Column and row [N, 2] and stride [N, 1] of every cell in one map of each level."""
        corners, strides = [], []
        for level, stride in zip(maps, self.strides, strict=True):
            rows, columns = (torch.arange(int(n), device=level.device, dtype=torch.float32) for n in level.shape[2:])
            corners.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1))
            strides.append(torch.full_like(corners[-1][:, :1], stride))
        return torch.cat(corners), torch.cat(strides)


def in_ignored_region(points: Tensor, targets: Targets) -> Tensor:
    """[B, N]: which of the points [N, 2] lie in one of their image's ignored boxes."""
    left, top, right, bottom = targets.boxes[..., None].unbind(2)
    x, y = points.unbind(1)
    return (targets.ignored[..., None] & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)).any(1)
