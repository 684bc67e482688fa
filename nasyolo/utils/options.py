"""The kinds of value that an option of a block or of a recipe can take."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from nasyolo.utils.yaml_nodes import YamlNode

UNSET = ("none", "null", "~", "auto")


class Option(ABC):
    default: Any

    @abstractmethod
    def parse(self, place: YamlNode) -> Any: ...

    def read(self, place: YamlNode) -> Any:
        """Parse the value. An option without a default also accepts a word such as `none`."""
        return None if self.default is None and place.text.lower() in UNSET else self.parse(place)

    def built(self, value: Any, channels: int, options: Mapping[str, Any]) -> Hashable:
        """Return the effective value in a block of this width. Equal results build the same block."""
        return value

    def idle_options(self, value: Any, options: Mapping[str, Any]) -> set[str]:
        """Return the block's other options that have no effect with this value."""
        return set()

    def misfit(self, value: Any, channels: int) -> str | None:
        """Return why the value cannot be built at this width, or None if it can."""
        return None


@dataclass(frozen=True)
class Number(Option):
    default: float | None
    low: float
    high: float

    def parse(self, place: YamlNode) -> float:
        try:
            value = float(place.text)
        except ValueError:
            value = math.nan
        if not self.low <= value <= self.high:
            place.fail(f"expected a number from {self.low:g} to {self.high:g}, found '{place.text}'.")
        return value


@dataclass(frozen=True)
class Whole(Option):
    default: int | None
    low: int = 1
    high: int = 1024
    odd: bool = False

    def parse(self, place: YamlNode) -> int:
        value = Number(None, self.low, self.high).parse(place)
        if not value.is_integer() or (self.odd and value % 2 == 0):
            place.fail(f"expected {'an odd' if self.odd else 'a whole'} number, found '{place.text}'.")
        return int(value)


@dataclass(frozen=True)
class Word(Option):
    default: str
    words: tuple[str, ...]

    def parse(self, place: YamlNode) -> str:
        return place.one_of(self.words, "value")


@dataclass(frozen=True)
class Flag(Option):
    default: bool = False

    def parse(self, place: YamlNode) -> bool:
        word = place.text.lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            place.fail(f"expected true or false, found '{place.text}'.")
        return word in ("true", "yes", "on")
