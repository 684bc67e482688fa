"""Stores networks of several widths as one dict of tensors, the widest first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile

import torch
from torch import Tensor

from nasyolo.families.channels import Widths, prunable
from nasyolo.families.detector import Detector
from nasyolo.models.build import restore
from nasyolo.space import Architecture

PATH = "pruning.path"


@dataclass(frozen=True)
class Snapshot:
    table: Widths
    weights: Mapping[str, Tensor]
    steps: int  # that it has been trained for

    @classmethod
    def of(cls, network: Detector, weights: Mapping[str, Tensor], steps: int) -> Snapshot:
        copies = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
        return cls(prunable(network.layout.groups), copies, steps)

    def network(self, architecture: Architecture, classes: int) -> Detector:
        return restore(architecture.with_channels(self.table), classes, self.weights)


def pack(snapshots: Sequence[Snapshot], path: Sequence[Widths] = ()) -> dict[str, Tensor]:
    tensors = {PATH: torch.tensor([list(table.values()) for table in path])}
    for number, snapshot in enumerate(snapshots):
        tensors[f"pruning.table.{number}"] = torch.tensor(list(snapshot.table.values()))
        tensors[f"pruning.steps.{number}"] = torch.tensor(snapshot.steps)
        tensors |= {f"pruning.{number}.{name}": tensor for name, tensor in snapshot.weights.items()}
    return tensors


def unpack(tensors: Mapping[str, Tensor], architecture: Architecture) -> list[Snapshot]:
    return [
        Snapshot(
            _table(tensors[f"pruning.table.{number}"], architecture),
            _under(f"pruning.{number}.", tensors),
            int(tensors[f"pruning.steps.{number}"]),
        )
        for number in takewhile(lambda number: f"pruning.table.{number}" in tensors, count())
    ]


def nearest_snapshot(tensors: Mapping[str, Tensor], architecture: Architecture) -> Snapshot:
    """Return the narrowest stored network that still has all the channels of the architecture's table."""
    widest, *others = unpack(tensors, architecture)
    table = {**widest.table, **dict(architecture.shape.channels)}
    return next((s for s in reversed(others) if all(s.table[name] >= table[name] for name in table)), widest)


def path_in(tensors: Mapping[str, Tensor], architecture: Architecture) -> list[dict[str, int]]:
    """Return the tables that a pruning run passed through, from the unpruned network to the smallest."""
    return [_table(widths, architecture) for widths in tensors[PATH]]


def _table(widths: Tensor, architecture: Architecture) -> dict[str, int]:
    return dict(zip(prunable(architecture.layout.groups), widths.tolist(), strict=True))


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
