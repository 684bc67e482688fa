"""One candidate: a model, its shape, its input size, its added blocks, its precision and its training recipe."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Final, Literal

import yaml

from nasyolo.families import layout_of
from nasyolo.families.activations import SILU
from nasyolo.families.layout import Layout
from nasyolo.families.shape import FACTORS, STOCK, Shape
from nasyolo.space.block import Block, built_blocks
from nasyolo.space.recipe import USUAL_EPOCHS, Recipe
from nasyolo.space.size import Size

STARTS = ("calibrated", "identity", "published")
PRECISIONS = ("fp32", "fp16", "int8")
FIT: Final = "fit"
# How far to prune: down to the budget, or to this share of the unpruned latency.
type Prune = Literal["fit"] | float


@dataclass(frozen=True, kw_only=True)
class Architecture:
    model: str
    imgsz: Size
    rect: bool = False  # whether the short side must still be fitted to the data
    shape: Shape = STOCK
    prune: Prune | None = None  # a table of channels is yet to be learnt
    attention: tuple[tuple[str, Block], ...] = ()  # in site order
    repvgg: tuple[str, ...] = ()  # in site order
    start: str = STARTS[0]
    activation: str = SILU
    stock_activation: str = SILU  # that of the weights it starts from. A file does not state it.
    precision: str | None = None  # None leaves it to --precision, or to the runtime
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        """Reset settings that have no effect, so that equal candidates compare equal."""
        object.__setattr__(self, "shape", _simplest_shape(self.model, self.shape))
        object.__setattr__(self, "rect", self.rect and self.imgsz.is_square)
        if not self.has_blocks:
            object.__setattr__(self, "start", STARTS[0])

    @property
    def layout(self) -> Layout:
        return layout_of(self.model, self.shape)

    @property
    def has_blocks(self) -> bool:
        return bool(self.attention or self.repvgg)

    @property
    def block_names(self) -> set[str]:
        return {block.name for _, block in self.attention}

    @property
    def is_stock(self) -> bool:
        return self.has_stock_shape and not self.has_blocks and not self.changes_activation

    @property
    def changes_activation(self) -> bool:
        return self.activation != self.stock_activation

    @property
    def has_stock_shape(self) -> bool:
        return self.shape == STOCK and not self.prune

    @property
    def is_pruned(self) -> bool:
        return bool(self.prune or self.shape.channels)

    @property
    def blocks_start_gently(self) -> bool:
        """Return whether the blocks leave the output of trained weights nearly unchanged at first."""
        return self.start != "published" and not any(block.replaces for _, block in self.attention)

    def stock(self) -> Architecture:
        """Return the unchanged network. It keeps the precision, which any plain export can have."""
        return replace(self, shape=STOCK, prune=None, attention=(), repvgg=(), activation=self.stock_activation)

    def with_channels(self, table: Mapping[str, int]) -> Architecture:
        return replace(self, shape=replace(self.shape, channels=tuple(table.items())), prune=None)

    def unpruned(self) -> Architecture:
        return self.with_channels({})

    def starting_from(self, activations: Mapping[str, str]) -> Architecture:
        """Record the activation of its weights, given that of each model whose weights do not use SiLU."""
        activation = activations.get(self.model, SILU)
        return self if activation == self.stock_activation else replace(self, stock_activation=activation)

    def fitted(self, aspect: float) -> Architecture:
        """Resolve `rect` for images of this width over height."""
        return replace(self, imgsz=self.imgsz.fitted(aspect), rect=False) if self.rect else self

    def with_epochs(self, epochs: int) -> Architecture:
        """Set the number of epochs. In a shorter run, the blocks' schedules shrink in proportion."""
        shrunk = self._with_epochs_scaled(min(1, epochs / (self.recipe.epochs or USUAL_EPOCHS)))
        return replace(shrunk, recipe=replace(self.recipe, epochs=epochs))

    @property
    def deployed_identity(self) -> Hashable:
        """Return a key that is equal for candidates that fold to the same graph, and so have the same latency."""
        return replace(self._with_epochs_scaled(0), repvgg=(), recipe=Recipe()).identity

    @property
    def identity(self) -> Hashable:
        """Return a key that is equal for candidates that build the same network and train it the same way."""
        blocks = built_blocks(self.layout, self.attention)
        network = self.layout.form, self.prune, self.imgsz, self.rect, blocks, self.repvgg, self.activation
        return *network, self.precision, self.start, self.recipe

    def to_dict(self) -> dict[str, Any]:
        content = {
            "model": self.model,
            "imgsz": self.imgsz.width if self.imgsz.is_square else str(self.imgsz),
            "rect": self.rect,
            **{key: value for key, value in self.shape.to_dict().items() if key != "channels"},
            "prune": self.prune,
            "activation": self.activation if {self.activation, self.stock_activation} != {SILU} else None,
            "precision": self.precision,
            "attention": {site: block.to_dict() for site, block in self.attention},
            "repvgg": dict.fromkeys(self.repvgg, True),
            "start": self.start if self.start != STARTS[0] else None,
            "train": self.recipe.to_dict(),
            "channels": dict(self.shape.channels),
        }
        return {key: value for key, value in content.items() if value}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.to_dict(), sort_keys=False)

    def _with_epochs_scaled(self, factor: float) -> Architecture:
        attention = tuple((site, block.with_epochs_scaled(factor)) for site, block in self.attention)
        return replace(self, attention=attention)


@cache
def _simplest_shape(model: str, shape: Shape) -> Shape:
    for factor in () if shape.channels else FACTORS:  # a table hides what the factors did
        simpler = replace(shape, **{factor: 1.0})  # type: ignore[arg-type]
        if layout_of(model, simpler).form == layout_of(model, shape).form:
            shape = simpler
    return shape
