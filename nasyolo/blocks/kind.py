"""Describes a block without building it: its name, its options, and the sizes that they give."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nasyolo.utils.options import Number, Option, Whole
from nasyolo.utils.yaml_nodes import YamlNode


def hidden_width(channels: int, reduction: int, minimum: int = 4) -> int:
    return max(minimum, channels // reduction)


def dilated_taps(kernel: int, dilation: int) -> int:
    return math.ceil(kernel / dilation)


def eca_kernel(channels: int) -> int:
    return int((math.log2(channels) + 1) / 2) | 1


@dataclass(frozen=True)
class BlockKind:
    title: str
    implementation: str  # "module:Class", which takes the width, then `published` and every option by keyword
    options: Mapping[str, Option]
    channel_multiple: int = 1


@dataclass(frozen=True)
class Kernel(Whole):
    high: int = 31
    odd: bool = True


class KernelFromWidth(Kernel):
    def built(self, value: int | None, channels: int, options: Mapping[str, Any]) -> int:
        return value or eca_kernel(channels)


@dataclass(frozen=True)
class Reduction(Whole):
    minimum: int = 4

    def built(self, value: int | None, channels: int, options: Mapping[str, Any]) -> int | None:
        return value and hidden_width(channels, value, self.minimum)


@dataclass(frozen=True)
class DilatedKernel(Whole):
    """A large kernel that is built as a smaller, dilated one."""

    high: int = 63

    def built(self, value: int, channels: int, options: Mapping[str, Any]) -> int:
        return dilated_taps(value, options["dilation"])


class Groups(Whole):
    def misfit(self, value: int, channels: int) -> str | None:
        return f"{value} groups do not divide {channels} channels" if channels % value else None


class Epochs(Number):
    """A number of epochs. It is scaled down for a shorter training, and does not change the deployed graph."""


@dataclass(frozen=True)
class Branches(Option):
    """Chooses Triplet's gates: c is the unrotated one, and h and w keep that axis."""

    default: str

    def parse(self, place: YamlNode) -> str:
        letters = place.text.lower()
        if not letters or len(set(letters)) < len(letters) or not set(letters) <= set(self.default):
            place.fail(f"expected some of the letters {self.default}, such as hw, found '{place.text}'.")
        return "".join(letter for letter in self.default if letter in letters)

    def idle_options(self, value: str, options: Mapping[str, Any]) -> set[str]:
        if "c" not in value:
            return {"reduction", "warmup_epochs"}
        if value == "c":
            return {"warmup_epochs"} | ({"kernel", "norm"} if options["reduction"] else set())
        return set()
