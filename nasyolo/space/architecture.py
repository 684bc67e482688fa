"""One candidate: a stock model, an input size, what is attached to it, and its recipe."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import yaml

from nasyolo.blocks import BLOCKS
from nasyolo.models import MODELS
from nasyolo.models.layout import Layout
from nasyolo.space.recipe import Recipe


class Size(NamedTuple):
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def __str__(self) -> str:
        return str(self.width) if self.height == self.width else f"{self.height}x{self.width}"


@dataclass(frozen=True)
class Block:
    name: str
    options: tuple[tuple[str, Any], ...]  # all of them, in the registry's order

    def built(self, channels: int) -> Hashable:
        kinds, options = BLOCKS[self.name].options, dict(self.options)
        return self.name, *(kinds[name].built(value, channels, options) for name, value in self.options)

    def to_dict(self) -> dict[str, Any]:
        return {self.name: {name: value for name, value in self.options if value is not None}}

    def __str__(self) -> str:
        options = ", ".join(f"{name} {value}" for name, value in self.to_dict()[self.name].items())
        return BLOCKS[self.name].title + (f" ({options})" if options else "")


def built_blocks(layout: Layout, attention: Iterable[tuple[str, Block]]) -> Hashable:
    """Equal for two lists of sites and blocks, each in site order, exactly when they build the same layers."""
    placed = [(layout.position(site), block.built(layout.channels[site])) for site, block in attention]
    return tuple(sorted(placed, key=lambda pair: pair[0]))


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str
    imgsz: Size
    attention: tuple[tuple[str, Block], ...] = ()  # in site order
    repvgg: tuple[str, ...] = ()  # in site order
    recipe: Recipe = field(default_factory=Recipe)

    @property
    def is_stock(self) -> bool:
        return not self.attention and not self.repvgg

    def stock(self) -> "Architecture":
        """The unchanged model at the same size, with the same recipe."""
        return replace(self, attention=(), repvgg=())

    @property
    def deployed_identity(self) -> Hashable:
        """Equal for candidates that fold to the same graph, and so have the same latency."""
        return self.model, self.imgsz, built_blocks(MODELS[self.model], self.attention)

    @property
    def identity(self) -> Hashable:
        """Equal for candidates that build the same network and train it the same way."""
        return self.deployed_identity, self.repvgg, self.recipe

    def to_dict(self) -> dict[str, Any]:
        square = self.imgsz.height == self.imgsz.width
        content = {
            "model": self.model,
            "imgsz": self.imgsz.width if square else str(self.imgsz),
            "attention": {site: block.to_dict() for site, block in self.attention},
            "repvgg": dict.fromkeys(self.repvgg, True),
            "train": self.recipe.to_dict(),
        }
        return {key: value for key, value in content.items() if value}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False)
