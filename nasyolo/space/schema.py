"""A JSON Schema of spaces, for editors. It covers the usual spellings, and the parser accepts more."""

from collections.abc import Mapping
from typing import Any

from nasyolo.blocks import BLOCKS
from nasyolo.families import MODELS
from nasyolo.families.activations import ACTIVATIONS
from nasyolo.families.shape import FACTORS, HIGHEST, LOWEST, Levels
from nasyolo.space.architecture import FIT, PRECISIONS, STARTS
from nasyolo.space.parser import FACTOR
from nasyolo.space.pruning import MIN_SHARE, WIDTH
from nasyolo.space.recipe import RECIPE_OPTIONS
from nasyolo.space.sites import SITES
from nasyolo.space.size import MAX_SIDE, MIN_SIDE, STRIDE
from nasyolo.utils.options import Flag, Number, Option, Whole, Word

Schema = dict[str, Any]


def schema() -> Schema:
    levels = [str(Levels(low, high)) for low in range(LOWEST, HIGHEST + 1) for high in range(low, HIGHEST + 1)]
    side = {"type": "integer", "minimum": MIN_SIDE, "maximum": MAX_SIDE, "multipleOf": STRIDE}
    block = _mapping({name: _settings(kind.options) for name, kind in BLOCKS.items()}) | {"maxProperties": 1}
    keys = {
        "model": _choice({"enum": list(MODELS)}),
        "imgsz": _choice({"anyOf": [side, {"type": "string", "pattern": r"^\d+x\d+$"}]}),
        "rect": _choice(_value(Flag())),
        "levels": _choice({"enum": levels}),
        **dict.fromkeys(FACTORS, _choice(_value(FACTOR))),
        "prune": _choice({"anyOf": [{"enum": ["none", FIT]}, _value(Number(1, MIN_SHARE, 1))]}),
        "channels": _choice({"type": "object", "additionalProperties": _value(WIDTH)}),
        "activation": _choice({"enum": list(ACTIVATIONS)}),
        "precision": _choice({"enum": list(PRECISIONS)}),
        "attention": _by_site("attention", {"$ref": "#/definitions/blocks"}),
        "repvgg": _by_site("repvgg", _choice(_value(Flag()))),
        "tied": _choice({"type": "string"}),
        "start": _choice({"enum": list(STARTS)}),
        "train": _choice(_settings(RECIPE_OPTIONS)),
    }
    refs = {key: {"$ref": f"#/definitions/{key}"} for key in keys}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A nasyolo space: a list is a choice, and anything else is fixed",
        "definitions": keys | {"blocks": _choice({"anyOf": [{"enum": ["none", *BLOCKS]}, block]})},
        **_mapping(refs | {"variants": {"type": "object", "additionalProperties": _mapping(refs)}}),
    }


def _choice(one: Schema) -> Schema:
    return {"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]}


def _mapping(keys: Mapping[str, Schema]) -> Schema:
    return {"type": ["object", "null"], "properties": dict(keys), "additionalProperties": False}


def _settings(options: Mapping[str, Option]) -> Schema:
    return _mapping({name: _choice(_value(option)) | {"default": option.default} for name, option in options.items()})


def _by_site(kind: Any, value: Schema) -> Schema:
    wildcards = (f"{site.rpartition('.')[0]}.*" for site in SITES[kind])
    return _mapping(dict.fromkeys([*wildcards, *SITES[kind]], value)) | {"patternProperties": {r"\*": value}}


def _value(option: Option) -> Schema:
    if isinstance(option, Number | Whole):
        kind = "integer" if isinstance(option, Whole) else "number"
        number = {"type": kind, "minimum": option.low, "maximum": option.high}
        return {"anyOf": [number, {"enum": ["none", None]}]} if option.default is None else number
    if isinstance(option, Word):
        return {"enum": list(option.words)}
    return {"type": "boolean" if isinstance(option, Flag) else "string"}
