"""A parsed space: what may be chosen, and how choices become an architecture."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

from nasyolo.families import layout_of
from nasyolo.families.layout import Layout, sites_of, stages_of
from nasyolo.families.shape import FACTORS, STOCK, Levels, Shape
from nasyolo.space.architecture import Architecture
from nasyolo.space.block import Block
from nasyolo.space.recipe import Recipe
from nasyolo.space.size import Size

# Given a decision's name and its options, returns the index of one.
Chooser = Callable[[str, Sequence[Any]], int]
FEW_COMBINATIONS = 256


@dataclass(frozen=True)
class SiteChoice:
    """One decision, taken for one site or for several tied ones."""

    kind: Literal["attention", "repvgg"]
    name: str
    sites: tuple[str, ...]
    options: tuple[Block | bool | None, ...]  # None and False leave the sites alone

    def within(self, levels: Levels) -> SiteChoice:
        """With only the sites that a network of these levels has."""
        return replace(self, sites=tuple(site for site in self.sites if site in sites_of(levels)))


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str | None
    models: tuple[str, ...]
    sizes: tuple[Size, ...]
    rects: tuple[bool, ...] = (False,)
    levels: tuple[Levels, ...] = (STOCK.levels,)
    factors: tuple[tuple[float, ...], ...] = ((1.0,),) * len(FACTORS)
    recipes: tuple[Recipe, ...]
    starts: tuple[str, ...]
    choices: tuple[SiteChoice, ...]

    def __str__(self) -> str:
        return self.name or ""

    @property
    def shapes(self) -> list[Shape]:
        return [Shape(levels, *picks) for levels in self.levels for picks in product(*self.factors)]

    @property
    def inputs(self) -> list[tuple[Size, bool]]:
        """Each size, and whether its short side is to be fitted to the data."""
        return list(dict.fromkeys((size, rect and size.is_square) for size in self.sizes for rect in self.rects))

    @property
    def combinations(self) -> int:
        return sum(math.prod(map(len, self._decisions(levels).values())) for levels in self.levels)

    def choices_within(self, levels: Levels) -> tuple[SiteChoice, ...]:
        """A site that a candidate lacks is no choice for it."""
        return self._choices_by_levels[levels]

    def fitted(self, aspect: float) -> Variant:
        sizes = dict.fromkeys(size.fitted(aspect) if rect else size for size, rect in self.inputs)
        return replace(self, sizes=tuple(sizes), rects=(False,))

    def pick(self, decide: Callable[[str, Sequence[Any]], Any]) -> Architecture:
        prefix = f"{self.name}/" if self.name else ""
        levels = decide(f"{prefix}levels", self.levels)
        return self._assemble(levels, [decide(prefix + name, own) for name, own in self._decisions(levels).items()])

    def __iter__(self) -> Iterator[Architecture]:
        for levels in self.levels:
            yield from (self._assemble(levels, picks) for picks in product(*self._decisions(levels).values()))

    def offer(self) -> Hashable:
        """Equal for two variants with the same candidates. Where they have many, their choices must be alike too."""
        if self.combinations <= FEW_COMBINATIONS:
            return frozenset(architecture.identity for architecture in self)
        forms = frozenset(layout_of(model, shape).form for model, shape in product(self.models, self.shapes))
        return forms, frozenset(self.inputs), frozenset(self.recipes), frozenset(self.starts), self.choices

    def lean_candidates(self, size: Size) -> Iterator[Architecture]:
        """Those likely to be fastest: narrow and shallow, with a block only where the space insists on one."""
        for model, levels in product(self.models, self.levels):
            options = [c.options if all(c.options) else (None,) for c in self.choices_within(levels)]
            for turn in range(max(map(len, options), default=1)):
                blocks = (own[turn % len(own)] for own in options)
                picks = [model, size, False, *map(min, self.factors), self.recipes[0], self.starts[0], *blocks]
                yield self._assemble(levels, picks)

    @cached_property
    def _choices_by_levels(self) -> dict[Levels, tuple[SiteChoice, ...]]:
        return {each: tuple(own for c in self.choices if (own := c.within(each)).sites) for each in self.levels}

    def _decisions(self, levels: Levels) -> dict[str, Sequence[Any]]:
        """Those that follow the choice of levels."""
        return {
            "model": self.models,
            "imgsz": self.sizes,
            "rect": self.rects,
            **dict(zip(FACTORS, self.factors, strict=True)),
            "train": self.recipes,
            "start": self.starts,
            **{f"{choice.kind}.{choice.name}": choice.options for choice in self.choices_within(levels)},
        }

    def _assemble(self, levels: Levels, picks: Sequence[Any]) -> Architecture:
        """`picks` holds one option of each decision, in order."""
        model, size, rect, width, head_width, depth, recipe, start, *site_picks = picks
        chosen: dict[tuple[str, str], Any] = {
            (choice.kind, site): pick
            for choice, pick in zip(self.choices_within(levels), site_picks, strict=True)
            for site in choice.sites
        }
        return Architecture(
            model=model,
            imgsz=size,
            rect=rect,
            shape=Shape(levels, width, head_width, depth),
            recipe=recipe,
            start=start,
            attention=tuple((site, block) for site in sites_of(levels) if (block := chosen.get(("attention", site)))),
            repvgg=tuple(site for site in stages_of(levels) if chosen.get(("repvgg", site))),
        )


@dataclass(frozen=True)
class Space:
    variants: tuple[Variant, ...]
    top_recipes: tuple[Recipe, ...] = ()  # as the top of the file has them

    def is_tuned(self, recipe: Recipe) -> bool:
        """Whether it is a variant's own, beside the usual recipe of another. A model trained with it is not stock."""
        has_usual = any(own in self.top_recipes for variant in self.variants for own in variant.recipes)
        return has_usual and recipe not in self.top_recipes

    def limited_to(self, models: Sequence[str]) -> Space:
        """Where it chooses among several models and has none of these, they take the place of those."""
        if not set(models) & set(self.models) and all(len(variant.models) > 1 for variant in self.variants):
            return replace(self, variants=tuple(replace(variant, models=tuple(models)) for variant in self.variants))
        kept = (replace(v, models=tuple(model for model in v.models if model in models)) for v in self.variants)
        return replace(self, variants=tuple(variant for variant in kept if variant.models) or self.variants)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for variant in self.variants for model in variant.models))

    @property
    def combinations(self) -> int:
        """The number of ways to choose. Several may build the same candidate."""
        return sum(variant.combinations for variant in self.variants)

    @property
    def changes_shape(self) -> bool:
        return any(variant.shapes != [STOCK] for variant in self.variants)

    def fitted(self, aspect: float) -> Space:
        """With `rect` settled for images of that width over height: the fitted sizes become plain ones."""
        return replace(self, variants=tuple(variant.fitted(aspect) for variant in self.variants))

    def pick(self, choose: Chooser) -> tuple[Variant, Architecture]:
        def decide(name: str, options: Sequence[Any]) -> Any:
            return options[choose(name, options) if len(options) > 1 else 0]

        variant = decide("variant", self.variants)
        return variant, self._least_reshaped(variant.pick(decide))

    def first(self) -> Architecture:
        return self.pick(lambda name, options: 0)[1]

    def __iter__(self) -> Iterator[tuple[Variant, Architecture]]:
        return ((variant, each) for variant in self.variants for each in self.candidates_of(variant))

    def candidates_of(self, variant: Variant) -> Iterator[Architecture]:
        return map(self._least_reshaped, variant)

    def stock_forms(self) -> list[Architecture]:
        """Each model of the space, unchanged, at each of its sizes and with each of its recipes."""
        forms = (
            Architecture(model=model, imgsz=size, rect=rect, recipe=recipe)
            for variant in self.variants
            for model, (size, rect), recipe in product(variant.models, variant.inputs, variant.recipes)
        )
        return list(dict.fromkeys(forms))

    def lean_candidates(self) -> list[Architecture]:
        """At each variant's smallest size."""
        smallest = ((variant, min(variant.sizes, key=lambda size: size.pixels)) for variant in self.variants)
        return list(dict.fromkeys(lean for variant, size in smallest for lean in variant.lean_candidates(size)))

    @cached_property
    def repeats(self) -> dict[str, str]:
        """The variants that offer just what an earlier one does, each with that one's name."""
        first, repeats = dict[Hashable, str](), dict[str, str]()
        for variant in self.variants:
            if variant.name and (earlier := first.setdefault(variant.offer(), variant.name)) != variant.name:
                repeats[variant.name] = earlier
        return repeats

    def label(self, variant: str | None) -> str | None:
        """A variant's name, with those of the variants that are the same."""
        name = self.repeats.get(variant or "", variant)
        return name and " = ".join([name, *(later for later, earlier in self.repeats.items() if earlier == name)])

    @property
    def repeats_in_words(self) -> list[str]:
        return [
            f"Variant '{later}' builds the same network as '{earlier}', so the two are trained once and share a row."
            for later, earlier in self.repeats.items()
        ]

    def _least_reshaped(self, architecture: Architecture) -> Architecture:
        """Half of yolo11s is yolo11n. Where the space has both, it is the one that keeps more of its weights."""
        own = self.layouts[architecture.layout.form]
        return (
            architecture if own.model == architecture.model else replace(architecture, model=own.model, shape=own.shape)
        )

    @cached_property
    def layouts(self) -> dict[Hashable, Layout]:
        """By form: for each distinct network, the least reshaped model that builds it."""

        def reshaping(layout: Layout) -> float:
            return sum(abs(math.log(getattr(layout.shape, factor))) for factor in FACTORS)

        layouts = (layout_of(model, shape) for own in self.variants for model, shape in product(own.models, own.shapes))
        return {layout.form: layout for layout in sorted(layouts, key=reshaping, reverse=True)}
