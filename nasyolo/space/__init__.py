"""Turns YAML into an immutable architecture, and back. Nothing here imports torch."""

from nasyolo.space.architecture import Architecture as Architecture
from nasyolo.space.block import Block as Block
from nasyolo.space.choices import Space as Space
from nasyolo.space.parser import architecture_from_dict as architecture_from_dict
from nasyolo.space.parser import parse_space as parse_space
from nasyolo.space.parser import read_architecture as read_architecture
from nasyolo.space.parser import read_space as read_space
from nasyolo.space.recipe import Recipe as Recipe
from nasyolo.space.size import Size as Size
