"""An attention block with its options chosen."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import DilatedKernel, Epochs, Kernel, Reduction
from nasyolo.families.layout import Layout


@dataclass(frozen=True)
class Block:
    name: str
    options: tuple[tuple[str, Any], ...]  # all of them, in the registry's order

    @classmethod
    def of(cls, name: str, **given: Any) -> Block:
        """Create a block. Options without effect keep their defaults, so that equal blocks compare equal."""
        kinds = BLOCKS[name].options
        options = {key: given.get(key, kind.default) for key, kind in kinds.items()}
        idle = set().union(*(kind.idle_options(options[key], options) for key, kind in kinds.items()))
        return cls(name, tuple((key, kinds[key].default if key in idle else value) for key, value in options.items()))

    @property
    def replaces(self) -> bool:
        return bool(dict(self.options).get("replace"))

    def width(self, layout: Layout, site: str) -> int:
        return layout.bottleneck_middles[site] if self.replaces else layout.channels[site]

    def misfit(self, layout: Layout, site: str) -> str | None:
        """Return a sentence on why the block cannot be built at this site, or None if it can."""
        kind, cannot = BLOCKS[self.name], f"{self.name} cannot go at {site} of {layout.name}"
        if self.replaces and site not in layout.bottleneck_middles:
            return f"{cannot}: `replace` needs an inside.* site."
        channels = self.width(layout, site)
        if channels % kind.channel_multiple:
            return f"{cannot}: it needs a multiple of {kind.channel_multiple} channels, and there are {channels}."
        problems = (kind.options[name].misfit(value, channels) for name, value in self.options)
        return next((f"{cannot}: {problem}." for problem in problems if problem), None)

    def built(self, channels: int) -> Hashable:
        kinds, options = BLOCKS[self.name].options, dict(self.options)
        return self.name, *(kinds[name].built(value, channels, options) for name, value in self.options)

    def with_epochs_scaled(self, factor: float) -> Block:
        kinds = BLOCKS[self.name].options
        scaled = {key: round(value * factor, 3) for key, value in self.options if isinstance(kinds[key], Epochs)}
        return Block(self.name, tuple((dict(self.options) | scaled).items()))

    def to_dict(self) -> dict[str, Any]:
        """Return the name with the options that are sizes or that differ from their defaults."""
        kinds = BLOCKS[self.name].options
        stated = {
            name: value
            for name, value in self.options
            if value != kinds[name].default or (value and isinstance(kinds[name], Kernel | DilatedKernel | Reduction))
        }
        return {self.name: stated}

    def __str__(self) -> str:
        stated = self.to_dict()[self.name]
        options = ", ".join(name if value is True else f"{name} {in_words(value)}" for name, value in stated.items())
        return BLOCKS[self.name].title + (f" ({options})" if options else "")


def in_words(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def built_blocks(layout: Layout, attention: Iterable[tuple[str, Block]]) -> Hashable:
    """Return a key that is equal for placements that build the same layers. `attention` must be in site order."""
    placed = [(layout.position(site), block.built(block.width(layout, site))) for site, block in attention]
    return tuple(sorted(placed, key=lambda pair: pair[0]))
