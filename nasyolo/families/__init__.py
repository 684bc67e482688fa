"""The detectors that a space can name. Their networks, and torch, load only when one is built."""

from functools import cache

from nasyolo.families import yolo11, yolox
from nasyolo.families.layout import Layout
from nasyolo.families.shape import STOCK, Shape

# Each from its smallest scale up.
FAMILIES = (yolo11.MODELS, yolox.MODELS)
MODELS = {name: model for family in FAMILIES for name, model in family.items()}


@cache
def layout_of(model: str, shape: Shape = STOCK) -> Layout:
    return MODELS[model].layout(shape)
