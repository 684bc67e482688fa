"""The interface that every detector family offers to the trainer, the search and the export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from nasyolo.blocks.repvgg import RepVGG
from nasyolo.models.layout import INSIDE, Layout


class Targets(NamedTuple):
    """The boxes of a batch, padded with zeros to the fullest image."""

    boxes: Tensor  # [B, M, 4], corners in pixels
    labels: Tensor  # [B, M]
    counted: Tensor  # [B, M], true for an object to find
    ignored: Tensor  # [B, M], true for a region where nothing is right or wrong


class Detector(nn.Module, ABC):
    """Takes RGB in 0-1. Gives [B, 4 + classes, N]: centre, width and height in pixels, then class probabilities."""

    strides = (8, 16, 32)
    # How the tensor names of an official checkpoint begin, and how ours for the same layers do.
    official_prefixes: ClassVar[Mapping[str, str]]
    # How the names begin of the tensors whose shape may change with the number of classes.
    class_layers: ClassVar[str]
    # The names of the convs that have one output for each class.
    class_predictors: ClassVar[Sequence[str]]
    # p2 to p5, td4, td3, bu4 and bu5. Each has a `body`, and all but td4 and td3 a stride-2 conv, `down`.
    stages: Any

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__()
        self.layout, self.classes = layout, classes
        self.attention = nn.ModuleDict()
        self.mixing = False

    @abstractmethod
    def maps(self, images: Tensor) -> list[Tensor]:
        """The head's raw outputs."""

    @abstractmethod
    def decode(self, maps: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def loss(self, maps: list[Tensor], targets: Targets) -> Tensor: ...

    @abstractmethod
    def set_priors(self, height: int, width: int) -> None:
        """Start the biases where an untrained detector learns fastest at this input size."""

    @abstractmethod
    def bottleneck_ends(self, stage: str) -> Iterator[tuple[nn.Module, str]]:
        """Each bottleneck of a stage, and the name of its second conv."""

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.maps(images))

    def enter_phase(self, epoch: float, *, mixing: bool) -> None:
        """Tells the loss and the blocks how many epochs are done, and whether mosaic is still on."""
        self.mixing = mixing
        for module in self.modules():
            if callable(on_epoch := getattr(module, "on_epoch", None)):
                on_epoch(epoch)

    @classmethod
    def class_width_in(cls, tensors: Mapping[str, Tensor]) -> int | None:
        """Of the class branches that these weights, official or ours, belong to."""
        wanted = f"{cls.class_predictors[0]}.weight"
        return next((tensor.shape[1] for name, tensor in tensors.items() if cls.own_name(name) == wanted), None)

    @classmethod
    def own_name(cls, official: str) -> str:
        for theirs, ours in cls.official_prefixes.items():
            if official.startswith(f"{theirs}."):
                return ours + official.removeprefix(theirs)
        return official

    def stage_layers(self, stage: str) -> nn.Module:
        return self.stages[stage.rpartition(".")[2]]

    def attach(self, site: str, make_block: Callable[[], nn.Module], *, replacing: bool = False) -> None:
        if site not in INSIDE:
            self.attention[site.replace(".", "_")] = make_block()
            return
        for bottleneck, name in list(self.bottleneck_ends(INSIDE[site])):
            setattr(
                bottleneck, name, make_block() if replacing else nn.Sequential(getattr(bottleneck, name), make_block())
            )

    def add_repvgg(self, stage: str, *, published: bool) -> None:
        layers = self.stage_layers(stage)
        unit: Any
        for name, unit in list(layers.named_modules()):
            if isinstance(getattr(unit, "conv", None), nn.Conv2d) and unit.conv.kernel_size == (3, 3):
                layers.set_submodule(name, RepVGG(unit, published=published))

    def at(self, site: str, x: Tensor) -> Tensor:
        key = site.replace(".", "_")
        return self.attention[key](x) if key in self.attention else x

    def through_p4(self, stem: Tensor) -> tuple[Tensor, Tensor]:
        p2 = self.at("backbone.p2", self.stages.p2(stem))
        p3 = self.at("backbone.p3", self.stages.p3(p2))
        return p3, self.at("backbone.p4", self.stages.p4(p3))

    def merge(self, stage: str, resampled: Tensor, lateral: Tensor) -> Tensor:
        return self.at(f"neck.stage.{stage}", self.stages[stage].body(torch.cat((resampled, lateral), 1)))

    def down_and_up(self, p3: Tensor, middle: Tensor, top: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The neck from its last top-down stage on."""
        td3 = self.merge("td3", self.at("neck.fuse.p3", interpolate(middle, scale_factor=2.0)), p3)
        bu4 = self.merge("bu4", self.at("neck.fuse.p4", self.stages.bu4.down(td3)), middle)
        bu5 = self.merge("bu5", self.at("neck.fuse.p5", self.stages.bu5.down(bu4)), top)
        return td3, bu4, bu5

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
