"""The detectors that a space can name. Their networks, and torch, load only when one is built."""

from nasyolo.models import yolo11, yolox

MODELS = {layout.name: layout for layout in (*yolo11.LAYOUTS, *yolox.LAYOUTS)}
