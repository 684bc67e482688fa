"""A parsed space: what can be chosen, and how the choices become an architecture."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product, starmap
from typing import Any, Literal

from nasyolo.families import layout_of
from nasyolo.families.activations import RELU, SILU
from nasyolo.families.layout import Layout, sites_of, stages_of
from nasyolo.families.shape import FACTORS, STOCK, Levels, Shape
from nasyolo.space.architecture import FIT, Architecture, Prune
from nasyolo.space.block import Block
from nasyolo.space.recipe import Recipe
from nasyolo.space.size import Size

# Takes a decision's name and its options, and returns the index of the chosen option.
Chooser = Callable[[str, Sequence[Any]], int]
FEW_COMBINATIONS = 256


@dataclass(frozen=True)
class SiteChoice:
    """One decision, taken for one site or for several tied ones."""

    kind: Literal["attention", "repvgg"]
    name: str
    sites: tuple[str, ...]
    options: tuple[Block | bool | None, ...]  # None and False leave the sites alone


def _within(choices: Sequence[SiteChoice], levels: Levels) -> Iterator[SiteChoice]:
    for choice in choices:
        if sites := tuple(site for site in choice.sites if site in sites_of(levels)):
            yield replace(choice, sites=sites)


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str | None
    models: tuple[str, ...]
    sizes: tuple[Size, ...]
    rects: tuple[bool, ...]
    levels: tuple[Levels, ...]
    factors: tuple[tuple[float, ...], ...]
    prunes: tuple[Prune | None, ...]
    tables: tuple[tuple[tuple[str, int], ...], ...]  # of channels
    recipes: tuple[Recipe, ...]
    starts: tuple[str, ...]
    activations: tuple[str | None, ...]  # None keeps that of the weights
    precisions: tuple[str | None, ...]
    choices: tuple[SiteChoice, ...]
    stock_activations: tuple[tuple[str, str], ...] = ()  # of the models whose weights do not use SiLU

    def __str__(self) -> str:
        return self.name or ""

    @property
    def shapes(self) -> list[Shape]:
        return list(starmap(Shape, product(self.levels, *self.factors, self.tables)))

    @property
    def inputs(self) -> list[tuple[Size, bool]]:
        """Return each size, and whether its short side must be fitted to the data."""
        return list(dict.fromkeys((size, rect and size.is_square) for size in self.sizes for rect in self.rects))

    @property
    def combinations(self) -> int:
        return sum(math.prod(map(len, self._decisions(levels).values())) for levels in self.levels)

    @cached_property
    def choices_by_levels(self) -> dict[Levels, tuple[SiteChoice, ...]]:
        return {levels: tuple(_within(self.choices, levels)) for levels in self.levels}

    def stock_activation(self, model: str) -> str:
        return dict(self.stock_activations).get(model, SILU)

    def activations_of(self, model: str) -> list[str]:
        return [activation or self.stock_activation(model) for activation in self.activations]

    def stock_forms(self) -> Iterator[Architecture]:
        for model, (size, rect), recipe, precision in product(self.models, self.inputs, self.recipes, self.precisions):
            form = Architecture(model=model, imgsz=size, rect=rect, recipe=recipe, precision=precision)
            yield form.starting_from(dict(self.stock_activations)).stock()

    def fitted(self, aspect: float) -> Variant:
        sizes = dict.fromkeys(size.fitted(aspect) if rect else size for size, rect in self.inputs)
        return replace(self, sizes=tuple(sizes), rects=(False,))

    def pick(self, decide: Callable[[str, Sequence[Any]], Any]) -> Architecture:
        prefix = f"{self.name}/" if self.name else ""
        levels = decide(f"{prefix}levels", self.levels)
        picks = [decide(prefix + name, options) for name, options in self._decisions(levels).items()]
        return self._assemble(levels, picks)

    def __iter__(self) -> Iterator[Architecture]:
        for levels in self.levels:
            yield from (self._assemble(levels, picks) for picks in product(*self._decisions(levels).values()))

    def identity(self) -> Hashable:
        """Return a key that is equal for variants with the same candidates. Large ones need equal choices too."""
        if self.combinations <= FEW_COMBINATIONS:
            return frozenset(architecture.identity for architecture in self)
        forms = frozenset(layout_of(model, shape).form for model, shape in product(self.models, self.shapes))
        trainings = frozenset(product(self.prunes, self.recipes, self.starts, self.activations, self.precisions))
        return forms, frozenset(self.inputs), trainings, self.choices

    def lean_candidates(self, size: Size) -> Iterator[Architecture]:
        """Yield the likely fastest candidates: narrow, shallow, and with blocks only where they are required."""
        hardest = FIT if FIT in self.prunes else min(filter(None, self.prunes), default=None)
        activation = RELU if RELU in self.activations else self.activations[0]
        for model, levels, table, precision in product(self.models, self.levels, self.tables, self.precisions):
            options = [c.options if all(c.options) else (None,) for c in self.choices_by_levels[levels]]
            for turn in range(max(map(len, options), default=1)):
                blocks = (offered[turn % len(offered)] for offered in options)
                shape = *map(min, self.factors), table, hardest, activation, precision
                yield self._assemble(levels, [model, size, False, *shape, self.recipes[0], self.starts[0], *blocks])

    def _decisions(self, levels: Levels) -> dict[str, Sequence[Any]]:
        """Return the options of each decision that follows the choice of levels."""
        return {
            "model": self.models,
            "imgsz": self.sizes,
            "rect": self.rects,
            **dict(zip(FACTORS, self.factors, strict=True)),
            "channels": self.tables,
            "prune": self.prunes,
            "activation": self.activations,
            "precision": self.precisions,
            "train": self.recipes,
            "start": self.starts,
            **{f"{choice.kind}.{choice.name}": choice.options for choice in self.choices_by_levels[levels]},
        }

    def _assemble(self, levels: Levels, picks: Sequence[Any]) -> Architecture:
        """Build the architecture from one option of each decision, in the order of `_decisions`."""
        model, size, rect, width, head_width, depth, table, prune, activation, precision, recipe, start, *site_picks = (
            picks
        )
        chosen: dict[tuple[str, str], Any] = {
            (choice.kind, site): pick
            for choice, pick in zip(self.choices_by_levels[levels], site_picks, strict=True)
            for site in choice.sites
        }
        return Architecture(
            model=model,
            imgsz=size,
            rect=rect,
            shape=Shape(levels, width, head_width, depth, table),
            prune=prune,
            activation=activation or self.stock_activation(model),
            stock_activation=self.stock_activation(model),
            precision=precision,
            recipe=recipe,
            start=start,
            attention=tuple((site, block) for site in sites_of(levels) if (block := chosen.get(("attention", site)))),
            repvgg=tuple(site for site in stages_of(levels) if chosen.get(("repvgg", site))),
        )


@dataclass(frozen=True)
class Space:
    variants: tuple[Variant, ...]
    top_recipes: tuple[Recipe, ...] = ()  # those at the top of the file, outside any variant

    def is_tuned(self, recipe: Recipe) -> bool:
        """Return whether only a variant sets this recipe, while another keeps the top one. It is then not stock."""
        has_usual = any(other in self.top_recipes for variant in self.variants for other in variant.recipes)
        return has_usual and recipe not in self.top_recipes

    def limited_to(self, models: Sequence[str]) -> Space:
        """Keep only these models. If every variant offers several models and none of these, use these instead."""
        if not set(models) & set(self.models) and all(len(variant.models) > 1 for variant in self.variants):
            return replace(self, variants=tuple(replace(variant, models=tuple(models)) for variant in self.variants))
        kept = (replace(v, models=tuple(model for model in v.models if model in models)) for v in self.variants)
        return replace(self, variants=tuple(variant for variant in kept if variant.models) or self.variants)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for variant in self.variants for model in variant.models))

    @property
    def combinations(self) -> int:
        """Return the number of ways to choose. Several of them may build the same candidate."""
        return sum(variant.combinations for variant in self.variants)

    @property
    def changes_shape(self) -> bool:
        return self.prunes or any(variant.shapes != [STOCK] for variant in self.variants)

    @property
    def prunes(self) -> bool:
        return any(any(variant.prunes) for variant in self.variants)

    @property
    def block_names(self) -> list[str]:
        options = (option for variant in self.variants for choice in variant.choices for option in choice.options)
        return list(dict.fromkeys(option.name for option in options if isinstance(option, Block)))

    @property
    def precisions(self) -> list[str | None]:
        return list(dict.fromkeys(precision for variant in self.variants for precision in variant.precisions))

    @property
    def changes_activation(self) -> bool:
        return any(set(v.activations_of(m)) != {v.stock_activation(m)} for v in self.variants for m in v.models)

    def starting_from(self, activations: Mapping[str, str]) -> Space:
        """Give stock the activation of its weights, for each model whose weights do not use SiLU."""
        known = tuple(activations.items())
        return replace(self, variants=tuple(replace(variant, stock_activations=known) for variant in self.variants))

    def prunes_in(self, variant: str | None) -> list[Prune]:
        return [prune for known in self.variants if known.name == variant for prune in known.prunes if prune]

    def fitted(self, aspect: float) -> Space:
        return replace(self, variants=tuple(variant.fitted(aspect) for variant in self.variants))

    def pick(self, choose: Chooser) -> tuple[Variant, Architecture]:
        def decide(name: str, options: Sequence[Any]) -> Any:
            return options[choose(name, options) if len(options) > 1 else 0]

        variant = decide("variant", self.variants)
        return variant, self._least_reshaped(variant.pick(decide))

    def first(self) -> Architecture:
        return self.pick(lambda name, options: 0)[1]

    def __iter__(self) -> Iterator[tuple[Variant, Architecture]]:
        return ((variant, candidate) for variant in self.variants for candidate in self.candidates_of(variant))

    def candidates_of(self, variant: Variant) -> Iterator[Architecture]:
        return map(self._least_reshaped, variant)

    def stock_forms(self) -> list[Architecture]:
        return list(dict.fromkeys(form for variant in self.variants for form in variant.stock_forms()))

    def lean_candidates(self) -> list[Architecture]:
        smallest = ((variant, min(variant.sizes, key=lambda size: size.pixels)) for variant in self.variants)
        return list(dict.fromkeys(lean for variant, size in smallest for lean in variant.lean_candidates(size)))

    @cached_property
    def repeats(self) -> dict[str, str]:
        """Map each variant that has the same candidates as an earlier one to the name of that earlier one."""
        first, repeats = dict[Hashable, str](), dict[str, str]()
        for variant in self.variants:
            if variant.name and (earlier := first.setdefault(variant.identity(), variant.name)) != variant.name:
                repeats[variant.name] = earlier
        return repeats

    def label(self, variant: str | None) -> str | None:
        name = self.repeats.get(variant or "", variant)
        return name and " = ".join([name, *(later for later, earlier in self.repeats.items() if earlier == name)])

    @property
    def repeats_in_words(self) -> list[str]:
        return [
            f"Variant '{later}' builds the same network as '{earlier}', so the two are trained once and share a row."
            for later, earlier in self.repeats.items()
        ]

    def _least_reshaped(self, architecture: Architecture) -> Architecture:
        """Use the equal model that keeps the most pretrained weights, such as yolo11n for half of yolo11s."""
        layout = self.layouts[architecture.layout.form]
        if layout.model == architecture.model or layout.shape.channels or architecture.shape.channels:
            return architecture
        return replace(architecture, model=layout.model, shape=layout.shape)

    @cached_property
    def layouts(self) -> dict[Hashable, Layout]:
        """Map the form of each distinct network to the least reshaped model that builds it."""

        def reshaping(layout: Layout) -> float:
            return sum(abs(math.log(getattr(layout.shape, factor))) for factor in FACTORS)

        layouts = (layout_of(model, shape) for v in self.variants for model, shape in product(v.models, v.shapes))
        return {layout.form: layout for layout in sorted(layouts, key=reshaping, reverse=True)}
