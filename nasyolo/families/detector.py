"""The interface that every detector family offers to the trainer, the search and the export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from nasyolo.blocks.layers import ConvNorm
from nasyolo.blocks.repvgg import RepVGG
from nasyolo.families.layout import INSIDE, Layout

# What each level's part of a head is called. P3 to P5 are numbered as in the official checkpoints.
HEADS = {2: "3", 3: "0", 4: "1", 5: "2"}


class Targets(NamedTuple):
    """The boxes of a batch, padded with zeros to the fullest image."""

    boxes: Tensor  # [B, M, 4], corners in pixels
    labels: Tensor  # [B, M]
    counted: Tensor  # [B, M], true for an object to find
    ignored: Tensor  # [B, M], true for a region where nothing is right or wrong

    def padded(self, count: int) -> Targets:
        return Targets(*(pad(each, (0, 0) * (each.ndim - 2) + (0, count - each.shape[1])) for each in self))


class Detector(nn.Module, ABC):
    """Takes RGB in 0-1. Gives [B, 4 + classes, N]: centre, width and height in pixels, then class probabilities."""

    # How the tensor names of an official checkpoint begin, and how ours for the same layers do.
    official_prefixes: ClassVar[Mapping[str, str]]
    # How the names begin of the tensors whose shape may change with the number of classes.
    class_layers: ClassVar[str]
    # The name of a conv that has one output for each class, with a place for its level's name.
    class_predictor: ClassVar[str]
    # Whether its loss is a sum over the images of a batch, and not their mean.
    sums_loss: ClassVar[bool]
    # The classes whose forward is their `conv`, `bn` and `act`, in that order.
    units: ClassVar[tuple[Any, ...]] = (ConvNorm,)
    # p2, td3, bu4 and so on. Each has a `body`, and all but the top-down ones a stride-2 conv, `down`.
    stages: Any

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__()
        self.layout, self.classes, self.levels = layout, classes, layout.shape.levels
        self.strides = tuple(2**level for level in self.levels.detecting)
        self.class_predictors = [self.class_predictor.format(HEADS[level]) for level in self.levels.detecting]
        self.loaded = 0  # how many of its parameters came from weights
        self.attention = nn.ModuleDict()
        self.mixing = False
        self.phase: Hashable = None  # changes whenever a training step would take another path through the code

    @abstractmethod
    def backbone(self, images: Tensor) -> dict[int, Tensor]:
        """By level."""

    @abstractmethod
    def head(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        """Its raw outputs."""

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

    def features(self, images: Tensor) -> dict[int, Tensor]:
        """What the head receives at each level."""
        levels, backbone = self.levels, self.backbone(images)
        x = {level: self.at(f"neck.in.p{level}", backbone[level]) for level in levels.detecting}
        for level in levels.top_down:
            if narrow := getattr(self.stages[f"td{level}"], "narrow", None):
                x[level + 1] = narrow(x[level + 1])
            above = interpolate(x[level + 1], scale_factor=2.0)
            above = self.at(f"neck.fuse.p{level}", above) if level == levels.low else above
            x[level] = self._merge(f"td{level}", above, x[level])
        for level in levels.bottom_up:
            below = self.at(f"neck.fuse.p{level}", self.stages[f"bu{level}"].down(x[level - 1]))
            x[level] = self._merge(f"bu{level}", below, x[level])
        return {level: self.at(f"neck.out.p{level}", own) for level, own in x.items()}

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.head(self.features(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.maps(images))

    @property
    def loaded_share(self) -> float:
        """Of its parameters, those of its blocks included."""
        return min(1.0, self.loaded / sum(each.numel() for each in self.parameters() if each.requires_grad))

    def enter_phase(self, epoch: float, *, mixing: bool) -> None:
        """Tells the loss and the blocks how many epochs are done, and whether mosaic is still on."""
        self.mixing = mixing
        timed = (getattr(module, "on_epoch", None) for module in self.modules())
        self.phase = mixing, *(on_epoch(epoch) for on_epoch in timed if callable(on_epoch))

    @classmethod
    def class_width_in(cls, tensors: Mapping[str, Tensor]) -> int | None:
        """Of the class branches that these weights, official or ours, belong to."""
        wanted = {f"{cls.class_predictor.format(head)}.weight" for head in HEADS.values()}
        return next((tensor.shape[1] for name, tensor in tensors.items() if cls.own_name(name) in wanted), None)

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

    def through_stages(self, stem: Tensor, last: int) -> dict[int, Tensor]:
        x = {1: stem}
        for level in range(2, last + 1):
            x[level] = self.at(f"backbone.p{level}", self.stages[f"p{level}"](x[level - 1]))
        return x

    def for_each_level(self, make: Callable[[int], nn.Module]) -> Any:
        return nn.ModuleDict({HEADS[level]: make(level) for level in self.levels.detecting})

    def _merge(self, stage: str, resampled: Tensor, lateral: Tensor) -> Tensor:
        return self.at(f"neck.stage.{stage}", self.stages[stage].body(torch.cat((resampled, lateral), 1)))

    def cells(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Column and row [N, 2] and stride [N, 1] of every cell in one map of each level."""
        corners, strides = [], []
        for level, stride in zip(maps, self.strides, strict=True):
            rows, columns = (torch.arange(int(n), device=level.device, dtype=torch.float32) for n in level.shape[2:])
            corners.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1))
            strides.append(torch.full_like(corners[-1][:, :1], stride))
        return torch.cat(corners), torch.cat(strides)


def rows_at(table: Tensor, index: Tensor) -> Tensor:
    """[B, N, K] at [B, U] gives [B, U, K]."""
    return table.gather(1, index[..., None].expand(-1, -1, table.shape[2]))


def in_ignored_region(points: Tensor, targets: Targets) -> Tensor:
    """[B, N]: which of the points [N, 2] lie in one of their image's ignored boxes."""
    left, top, right, bottom = targets.boxes[..., None].unbind(2)
    x, y = points.unbind(1)
    return (targets.ignored[..., None] & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)).any(1)
