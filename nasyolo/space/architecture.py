"""One candidate: a stock model, an input size, what is attached to it, and its recipe."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import yaml

from nasyolo.models import MODELS
from nasyolo.space.block import Block, built_blocks
from nasyolo.space.recipe import USUAL_EPOCHS, Recipe

STARTS = ("identity", "published")


class Size(NamedTuple):
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def __str__(self) -> str:
        return str(self.width) if self.height == self.width else f"{self.height}x{self.width}"


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str
    imgsz: Size
    attention: tuple[tuple[str, Block], ...] = ()  # in site order
    repvgg: tuple[str, ...] = ()  # in site order
    start: str = STARTS[0]
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        if self.is_stock:  # it has nothing that could start either way
            object.__setattr__(self, "start", STARTS[0])

    @property
    def is_stock(self) -> bool:
        return not self.attention and not self.repvgg

    @property
    def starts_as_stock(self) -> bool:
        """Given a stock model's weights, it computes what that model does."""
        return self.start == STARTS[0] and not any(block.replaces for _, block in self.attention)

    def stock(self) -> "Architecture":
        """The unchanged model at the same size, with the same recipe."""
        return replace(self, attention=(), repvgg=())

    def lasting(self, epochs: int) -> "Architecture":
        """Trained for that long. What a block counts in epochs shrinks with a run shorter than it was written for."""
        shrunk = self._with_epochs_scaled(min(1, epochs / (self.recipe.epochs or USUAL_EPOCHS)))
        return replace(shrunk, recipe=replace(self.recipe, epochs=epochs))

    @property
    def deployed_identity(self) -> Hashable:
        """Equal for candidates that fold to the same graph, and so have the same latency."""
        return replace(self._with_epochs_scaled(0), repvgg=(), recipe=Recipe()).identity

    @property
    def identity(self) -> Hashable:
        """Equal for candidates that build the same network and train it the same way."""
        blocks = built_blocks(MODELS[self.model], self.attention)
        return self.model, self.imgsz, blocks, self.repvgg, self.start, self.recipe

    def to_dict(self) -> dict[str, Any]:
        square = self.imgsz.height == self.imgsz.width
        content = {
            "model": self.model,
            "imgsz": self.imgsz.width if square else str(self.imgsz),
            "attention": {site: block.to_dict() for site, block in self.attention},
            "repvgg": dict.fromkeys(self.repvgg, True),
            "start": self.start if self.start != STARTS[0] else None,
            "train": self.recipe.to_dict(),
        }
        return {key: value for key, value in content.items() if value}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False)

    def _with_epochs_scaled(self, factor: float) -> "Architecture":
        return replace(
            self, attention=tuple((site, block.with_epochs_scaled(factor)) for site, block in self.attention)
        )
