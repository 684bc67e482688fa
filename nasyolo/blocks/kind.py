"""What is known of a block without building it: its name, its options, and what they come to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nasyolo.options import Option, Whole


def hidden_width(channels: int, reduction: int) -> int:
    return max(4, channels // reduction)


def dilated_taps(kernel: int, dilation: int) -> int:
    return math.ceil(kernel / dilation)


@dataclass(frozen=True)
class BlockKind:
    title: str
    # "module:Class". The class takes the channel count, then every option by keyword.
    implementation: str
    options: Mapping[str, Option]


@dataclass(frozen=True)
class Kernel(Whole):
    high: int = 31
    odd: bool = True


class Reduction(Whole):
    def built(self, value: int | None, channels: int, options: Mapping[str, Any]) -> int | None:
        return value and hidden_width(channels, value)


@dataclass(frozen=True)
class Reach(Whole):
    """A large kernel that is built as a smaller, dilated one."""

    high: int = 63

    def built(self, value: int, channels: int, options: Mapping[str, Any]) -> int:
        return dilated_taps(value, options["dilation"])


class Groups(Whole):
    def misfit(self, value: int, channels: int) -> str | None:
        return f"{value} groups do not divide {channels} channels" if channels % value else None
