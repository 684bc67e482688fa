"""A parsed space: what may be chosen, and how choices become an architecture."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from nasyolo.models.layout import ATTENTION_SITES, REPVGG_SITES
from nasyolo.space.architecture import Architecture, Size
from nasyolo.space.block import Block
from nasyolo.space.recipe import Recipe

# Given a decision's name and its options, returns the index of one.
Chooser = Callable[[str, Sequence[Any]], int]


@dataclass(frozen=True)
class SiteChoice:
    """One decision, taken for one site or for several tied ones."""

    kind: Literal["attention", "repvgg"]
    name: str
    sites: tuple[str, ...]
    options: tuple[Block | bool | None, ...]  # None and False leave the sites alone


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str | None
    models: tuple[str, ...]
    sizes: tuple[Size, ...]
    recipes: tuple[Recipe, ...]
    starts: tuple[str, ...]
    choices: tuple[SiteChoice, ...]

    def __str__(self) -> str:
        return self.name or ""

    def decisions(self) -> dict[str, Sequence[Any]]:
        named: dict[str, Sequence[Any]] = {"model": self.models, "imgsz": self.sizes, "train": self.recipes}
        named["start"] = self.starts
        named |= {f"{choice.kind}.{choice.name}": choice.options for choice in self.choices}
        return {f"{self.name}/{name}" if self.name else name: options for name, options in named.items()}

    def assemble(self, picks: Sequence[Any]) -> Architecture:
        """`picks` holds one option of each decision, in order."""
        model, size, recipe, start, *site_picks = picks
        chosen: dict[tuple[str, str], Any] = {
            (choice.kind, site): pick
            for choice, pick in zip(self.choices, site_picks, strict=True)
            for site in choice.sites
        }
        return Architecture(
            model=model,
            imgsz=size,
            recipe=recipe,
            start=start,
            attention=tuple((site, block) for site in ATTENTION_SITES if (block := chosen.get(("attention", site)))),
            repvgg=tuple(site for site in REPVGG_SITES if chosen.get(("repvgg", site))),
        )


@dataclass(frozen=True)
class Space:
    variants: tuple[Variant, ...]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for variant in self.variants for model in variant.models))

    @property
    def combinations(self) -> int:
        """The number of ways to choose. Several may build the same candidate."""
        return sum(math.prod(map(len, variant.decisions().values())) for variant in self.variants)

    def pick(self, choose: Chooser) -> tuple[Variant, Architecture]:
        def decide(name: str, options: Sequence[Any]) -> Any:
            return options[choose(name, options) if len(options) > 1 else 0]

        variant = decide("variant", self.variants)
        return variant, variant.assemble([decide(name, options) for name, options in variant.decisions().items()])

    def first(self) -> Architecture:
        return self.pick(lambda name, options: 0)[1]

    def __iter__(self) -> Iterator[tuple[Variant, Architecture]]:
        for variant in self.variants:
            for picks in product(*variant.decisions().values()):
                yield variant, variant.assemble(picks)

    def stock_forms(self) -> list[Architecture]:
        """Each model of the space, unchanged, at each of its sizes and with each of its recipes."""
        forms = (
            Architecture(model=model, imgsz=size, recipe=recipe)
            for variant in self.variants
            for model, size, recipe in product(variant.models, variant.sizes, variant.recipes)
        )
        return list(dict.fromkeys(forms))

    def lean_candidates(self) -> list[Architecture]:
        """Those likely to be fastest: at the smallest size, with a block only where the space insists on one."""
        lean = []
        for variant in self.variants:
            options = [(None,) if not all(c.options) else c.options for c in variant.choices]
            size = min(variant.sizes, key=lambda size: size.pixels)
            for model, turn in product(variant.models, range(max(map(len, options), default=1))):
                lean.append(
                    variant.assemble(
                        [model, size, variant.recipes[0], variant.starts[0], *(o[turn % len(o)] for o in options)]
                    )
                )
        return list(dict.fromkeys(lean))
