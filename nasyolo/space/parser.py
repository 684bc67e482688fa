"""Reads spaces and architecture files. A list is a choice, and anything else is fixed."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from nasyolo.blocks import BLOCKS
from nasyolo.families import MODELS, layout_of
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.families.shape import FACTORS, HIGHEST, LOWEST, STOCK, Levels
from nasyolo.space.architecture import PRECISIONS, STARTS, Architecture
from nasyolo.space.block import Block
from nasyolo.space.choices import Space, Variant
from nasyolo.space.counting import count_candidates
from nasyolo.space.pruning import read_prune, read_table
from nasyolo.space.recipe import RECIPE_OPTIONS, Recipe
from nasyolo.space.sites import SITES, Kind, Rules, match_sites, matching_sites, require_match, site_choices, sites_at
from nasyolo.space.size import DEFAULT_SIZE, MAX_SIDE, MIN_SIDE, STRIDE, Size
from nasyolo.utils.errors import InputError, suggest
from nasyolo.utils.options import Flag, Number, Option
from nasyolo.utils.yaml_nodes import YamlNode, document_of, parse_document, read_document

SHAPE_KEYS = ("levels", *FACTORS, "prune", "channels")
VARIANT_KEYS = (
    "model",
    "imgsz",
    "rect",
    *SHAPE_KEYS,
    "activation",
    "precision",
    "attention",
    "repvgg",
    "tied",
    "start",
    "train",
)
TOP_KEYS = (*VARIANT_KEYS, "variants")
FACTOR = Number(1.0, 0.05, 4)
MAX_OPTIONS, MAX_FORMS = 1000, 12_000
STORED = "a stored architecture"

Layer = Mapping[str, YamlNode]


def read_space(path: Path) -> Space:
    return _space(read_document(path))


def parse_space(text: str, source: str = "space") -> Space:
    return _space(parse_document(text, source))


def read_architecture(path: Path) -> Architecture:
    space = read_space(path)
    if (candidates := count_candidates(space)) > 1:
        raise InputError(
            f"{path} is a space of {candidates:,} candidates, where one architecture is needed. "
            "Replace each list with one value, or pass the file to `nasyolo search`."
        )
    return space.first()


def stated_settings(path: Path) -> set[str]:
    """Return the names of the settings under `train` in a valid file, even those set to their defaults."""
    base = read_document(path).entries(TOP_KEYS)
    variants = base["variants"].entries().values() if "variants" in base else ()
    layers = [base, *(variant.entries(VARIANT_KEYS) for variant in variants)]
    recipes = (item for layer in layers if "train" in layer for item in layer["train"].items())
    return {name for recipe in recipes for name in recipe.entries(RECIPE_OPTIONS)}


def architecture_from_dict(content: Mapping[str, Any]) -> Architecture:
    """Reverse `Architecture.to_dict`. Trials share most of their parts, so each part is parsed only once."""
    base = {key: value for key, value in content.items() if key not in ("attention", "repvgg", "start")}
    attention = content.get("attention", {})
    return replace(
        _stored_base(json.dumps(base)),
        attention=tuple((site, _stored_block(json.dumps(block))) for site, block in attention.items()),
        repvgg=tuple(content.get("repvgg", ())),
        start=content.get("start", STARTS[0]),
    )


@cache
def _stored_base(text: str) -> Architecture:
    return _space(document_of(json.loads(text), STORED)).first()


@cache
def _stored_block(text: str) -> Block:
    return next(filter(None, _blocks(document_of(json.loads(text), STORED))))


def _space(document: YamlNode) -> Space:
    base = document.entries(TOP_KEYS)
    places = base["variants"].entries() if "variants" in base else {}
    _limit_options(document, len(places))
    layers: dict[str | None, list[Layer]] = {name: [base, node.entries(VARIANT_KEYS)] for name, node in places.items()}
    layers = layers or {None: [base]}
    variants: list[Variant] = []
    for name, variant_layers in layers.items():
        variants.append(_variant(name, variant_layers, places.get(name or "", document)))
        if sum(len(variant.shapes) * len(variant.models) for variant in variants) > MAX_FORMS:
            document.fail(f"its variants, models and shapes make more than {MAX_FORMS:,} networks. List fewer.")
    space = Space(tuple(variants), _recipes([base]))
    _require_matches(list(zip(variants, layers.values(), strict=True)))
    used = {choice.name for variant in variants for choice in variant.choices}
    for pattern in (pattern for variant_layers in layers.values() for pattern in _tied(variant_layers)):
        if pattern.text not in used:
            pattern.fail(f"'{pattern.text}' ties no site that `attention` or `repvgg` names.")
    return space


def _require_matches(variants: list[tuple[Variant, list[Layer]]]) -> None:
    """Raise if a pattern matches no site. One at the top of the file needs a match in only one variant."""
    levels_of: dict[tuple[Kind, YamlNode], list[Levels]] = {}
    for variant, layers in variants:
        patterns = [(kind, pattern) for kind in SITES for pattern in _rules(kind, layers)]
        for key in (*patterns, *(("attention", pattern) for pattern in _tied(layers))):
            levels_of.setdefault(key, []).extend(variant.levels)
    for (kind, pattern), levels in levels_of.items():
        require_match(pattern, kind, levels)


def _variant(name: str | None, layers: list[Layer], place: YamlNode) -> Variant:
    """Parse one variant. `layers` holds the top of the file and then the variant's keys, which override it."""
    latest = {key: value for layer in layers for key, value in layer.items()}
    if "model" not in latest:
        place.fail("`model` is missing. Add a line such as `model: yolo11n`.")

    def options[T](key: str, read: Callable[[YamlNode], T], default: T) -> tuple[T, ...]:
        return _choice(latest[key], lambda item: [read(item)]) if key in latest else (default,)

    levels = options("levels", _levels, STOCK.levels)
    factors = tuple(options(key, FACTOR.read, 1.0) for key in FACTORS)
    if len(levels) * math.prod(map(len, factors)) > MAX_OPTIONS:
        place.fail(f"`levels`, `width`, `head_width` and `depth` make more than {MAX_OPTIONS} shapes. List fewer.")
    ties = match_sites(_tied(layers), sites_at("attention", levels))
    rules = {kind: _rules(kind, layers) for kind in SITES}
    variant = Variant(
        name=name,
        models=options("model", _model, ""),
        sizes=options("imgsz", _size, DEFAULT_SIZE),
        rects=options("rect", Flag().read, False),
        levels=levels,
        factors=factors,
        prunes=options("prune", read_prune, None),
        tables=((),),
        recipes=_recipes(layers),
        starts=options("start", lambda item: item.one_of(STARTS, "start"), STARTS[0]),
        activations=options("activation", lambda item: item.one_of(ACTIVATIONS, "activation"), None),
        precisions=options("precision", lambda item: item.one_of(PRECISIONS, "precision"), None),
        choices=tuple(choice for kind in SITES for choice in site_choices(kind, rules[kind], ties, levels)),
    )
    if "channels" in latest:
        layouts = [layout_of(model, shape) for model in variant.models for shape in variant.shapes]
        variant = replace(variant, tables=options("channels", lambda item: read_table(item, layouts), ()))
        if any(variant.tables) and any(variant.prunes):
            latest["prune"].fail("`prune` learns a table of channels, and `channels` gives one. Keep one of the two.")
    for pattern, blocks in rules["attention"].items():
        _check_widths(pattern, blocks, variant)
    return variant


def _choice[T](place: YamlNode, read: Callable[[YamlNode], list[T]]) -> tuple[T, ...]:
    items = place.items()
    if not items:
        place.fail("an empty list leaves nothing to choose.")
    values: dict[T, None] = {}
    _limit_options(place, len(items))
    for item in items:
        values |= dict.fromkeys(read(item))
        _limit_options(place, len(values))
    return tuple(values)


def _limit_options(place: YamlNode, options: int) -> None:
    if options > MAX_OPTIONS:
        place.fail(f"this makes more than {MAX_OPTIONS} options for one choice. List fewer.")


def _model(place: YamlNode) -> str:
    def letters(name: str) -> str:
        return re.sub(r"[-_ ]|(?<=yolo)v", "", name.lower())

    for name in MODELS:
        if letters(name) == letters(place.text):
            return name
    place.fail(f"unknown model '{place.text}'. {suggest(place.text.lower(), MODELS)}")


def _size(place: YamlNode) -> Size:
    match = re.fullmatch(r"(\d{1,9})(?:\.0)?(?:\s*[xX×]\s*(\d{1,9}))?", place.text)
    if not match:
        place.fail(f"expected a size such as 320, or 256x320 for height by width, found '{place.text}'.")
    size = Size(int(match[1]), int(match[2] or match[1]))
    nearest = Size(*(min(MAX_SIDE, max(MIN_SIDE, round(side / STRIDE) * STRIDE)) for side in size))
    if size != nearest:
        rule = f"sides are multiples of {STRIDE} from {MIN_SIDE} to {MAX_SIDE}"
        place.fail(f"{rule}, not {size}. Did you mean {nearest}?")
    return size


def _levels(place: YamlNode) -> Levels:
    match = re.fullmatch(r"p?(\d)(?:\s*(?:[-\u2013:]|\.\.|to)\s*p?(\d))?", place.text.lower())
    levels = match and Levels(int(match[1]), int(match[2] or match[1]))
    if not levels or not LOWEST <= levels.low <= levels.high <= HIGHEST:
        place.fail(f"expected levels from p{LOWEST} up to p{HIGHEST}, such as p3-p5 or p2-p4, found '{place.text}'.")
    return levels


def _tied(layers: list[Layer]) -> list[YamlNode]:
    places = [layer["tied"] for layer in layers if "tied" in layer and not layer["tied"].is_empty]
    return list({pattern.text: pattern for place in places for pattern in place.items()}.values())


def _rules(kind: Kind, layers: list[Layer]) -> Rules:
    read: Callable[[YamlNode], list[Any]] = _blocks if kind == "attention" else lambda item: [Flag().read(item)]
    rules = {
        pattern: (layer[kind].key_of(pattern), _choice(value, read))
        for layer in layers
        if kind in layer
        for pattern, value in layer[kind].entries().items()
    }
    return dict(rules.values())


def _combinations(place: YamlNode, options: Mapping[str, Option]) -> list[dict[str, Any]]:
    values = {
        name: _choice(value, lambda item, option=options[name]: [option.read(item)])  # type: ignore[misc]
        for name, value in place.entries(options, "option").items()
    }
    _limit_options(place, math.prod(map(len, values.values())))
    return [dict(zip(values, picks, strict=True)) for picks in product(*values.values())]


def _blocks(place: YamlNode) -> list[Block | None]:
    if not place.is_mapping:
        name = "none" if place.is_empty else place.one_of(("none", *BLOCKS), "block")
        return [None if name == "none" else Block.of(name)]
    entries = place.entries(BLOCKS, "block")
    if len(entries) != 1:
        place.fail("expected one block. To choose among several, make each an item of a list.")
    [(name, options)] = entries.items()
    return [Block.of(name, **given) for given in _combinations(options, BLOCKS[name].options)]


def _check_widths(pattern: YamlNode, blocks: tuple[Block | None, ...], variant: Variant) -> None:
    sites = matching_sites(pattern, SITES["attention"])
    checked = set()
    for layout in (layout_of(model, shape) for model in variant.models for shape in variant.shapes):
        for site in (site for site in sites if site in layout.channels):
            if (widths := (layout.channels[site], layout.bottleneck_middles.get(site))) not in checked:
                checked.add(widths)
                for problem in filter(None, (block.misfit(layout, site) for block in blocks if block)):
                    pattern.fail(problem)


def _recipes(layers: list[Layer]) -> tuple[Recipe, ...]:
    merged: list[dict[str, Any]] = [{}]
    for place in (layer["train"] for layer in layers if "train" in layer):
        recipes = _choice(place, lambda item: [tuple(given.items()) for given in _combinations(item, RECIPE_OPTIONS)])
        _limit_options(place, len(merged) * len(recipes))
        merged = [earlier | dict(later) for earlier, later in product(merged, recipes)]
    return tuple(dict.fromkeys(Recipe(**settings) for settings in merged))
