"""Turns YAML into an immutable architecture, and back. Nothing here imports torch."""

from nasyolo.space.architecture import Architecture
from nasyolo.space.block import Block
from nasyolo.space.choices import Space
from nasyolo.space.parser import architecture_from_dict, parse_space, read_architecture, read_space
from nasyolo.space.recipe import Recipe
from nasyolo.space.size import Size

__all__ = [
    "Architecture",
    "Block",
    "Recipe",
    "Size",
    "Space",
    "architecture_from_dict",
    "parse_space",
    "read_architecture",
    "read_space",
]
