"""The registry of detectors. It imports no torch: a family's network is imported when one is built."""

from functools import cache

from nasyolo.families import yolo11, yolo26, yolov8, yolox
from nasyolo.families.channels import with_channels
from nasyolo.families.layout import Layout
from nasyolo.families.shape import STOCK, Shape

# Every family lists its models from the smallest scale up.
FAMILIES = (yolo11.MODELS, yolox.MODELS, yolo26.MODELS, yolov8.MODELS)
MODELS = {name: model for family in (*FAMILIES, yolo26.END_TO_END) for name, model in family.items()}


@cache
def layout_of(model: str, shape: Shape = STOCK, classes: int = 1, class_width: int | None = None) -> Layout:
    """Return a model's layout. Many classes can widen its class branches, unless `class_width` fixes their width."""
    spec = MODELS[model]
    groups = spec.channel_groups(shape, classes, class_width)
    return Layout(model, shape, spec.layer_kind, with_channels(groups, dict(shape.channels)))
