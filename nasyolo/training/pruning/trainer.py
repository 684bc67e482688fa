"""Narrows a network in rounds while it trains."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nasyolo.families import layout_of
from nasyolo.families.channels import prunable, with_channels
from nasyolo.families.detector import Detector, Targets
from nasyolo.models.cut import Cut
from nasyolo.space import Architecture
from nasyolo.training.pruning.cost import USUAL_PRICES, CostModel, Prices
from nasyolo.training.pruning.saliency import MEMORY_STEPS, Saliency
from nasyolo.training.pruning.selection import removals
from nasyolo.training.pruning.snapshots import Snapshot, pack, unpack
from nasyolo.training.schedule import Schedule
from nasyolo.training.trainer import Trainer
from nasyolo.utils.errors import InputError

# Each round builds a network, and on a GPU captures a graph, so a long training does not get more of them.
MAX_ROUNDS, ROUND_STEPS = 24, 10
# A run with a goal keeps a snapshot each time its latency has fallen to this share of the last one's.
SNAPSHOT_SHARE = 0.92
SALIENCY = "pruning.saliency"


@dataclass(frozen=True)
class Goal:
    """The aim of a pruning run, which learns how many channels each group should keep."""

    share: float  # of the unpruned latency, as these prices predict it
    prices: Prices


class PruningTrainer(Trainer):
    """Prunes towards the `goal`, or else to the architecture's table."""

    def __init__(
        self,
        architecture: Architecture,
        goal: Goal | None,
        network: Detector,
        schedule: Schedule,
        device: torch.device,
        **options: Any,
    ) -> None:
        super().__init__(network, schedule, device, **options)
        self.architecture, self._goal = architecture, goal
        self._steps, self._saliency = schedule.pruning, Saliency(network)
        self._cost = CostModel(architecture, goal.prices if goal else USUAL_PRICES)
        self._table = layout_of(architecture.model, architecture.shape, network.classes).groups
        self._snapshots, self._path = list[Snapshot](), [prunable(network.layout.groups)]
        rounds = min(MAX_ROUNDS, math.ceil(len(self._steps) / ROUND_STEPS))
        self._rounds = {self._steps.start + math.ceil(len(self._steps) * n / rounds) for n in range(1, rounds + 1)}

    def step(self, images: Tensor, targets: Targets) -> Tensor:
        if self._goal and self.taken == self._steps.start:
            self._snapshots.append(self._snapshot())
        loss = super().step(images, targets)
        if self._steps.start - MEMORY_STEPS < self.taken <= self._steps.stop:
            self._saliency.update()
        if self.taken in self._rounds:
            self._prune()
        return loss

    def _prune(self) -> None:
        """Remove what is due. The schedule is quadratic: fast while there is much to spare, and then gentle."""
        cost, saliency, widths = self._cost, self._saliency.by_group(), self.network.layout.groups
        whole, now, end = cost.predict([self._path[0], widths, self._table])
        if self._snapshots and now <= SNAPSHOT_SHARE * cost.predict([self._snapshots[-1].table])[0]:
            self._snapshots.append(self._snapshot())
        end, left = self._goal.share * whole if self._goal else end, (self._steps.stop - self.taken) / len(self._steps)
        aim, kept = end + (whole - end) * left**2 if left or self._goal else 0, None
        steps = removals(self.architecture, saliency, cost, {} if self._goal else self._table)
        while cost.predict([widths])[0] > aim and (step := next(steps, None)):
            kept, widths = step
            self._path.append(prunable(widths))
        if kept:
            narrower = self.architecture.with_channels(self._path[-1])
            cut = Cut(self.network, narrower, {group: indices.tolist() for group, indices in kept.items()})
            self.change_network(cut.network, cut)
            self._saliency = Saliency(cut.network, {group: saliency[group][kept[group]] for group in kept})

    def _snapshot(self) -> Snapshot:
        return Snapshot.of(self.network, self.weights(), self.taken)

    def state(self) -> dict[str, Tensor]:
        now = Snapshot(prunable(self.network.layout.groups), {}, self.taken)
        return super().state() | pack([now]) | {SALIENCY: self._saliency.values}

    def restore(self, state: dict[str, Tensor], taken: int) -> None:
        [now] = unpack(state, self.architecture)
        leading = {group: range(width) for group, width in with_channels(self.network.layout.groups, now.table).items()}
        cut = Cut(self.network, self.architecture.with_channels(now.table), leading)  # for its shapes alone
        self.change_network(cut.network, cut)
        super().restore(state, taken)
        self._saliency = Saliency(self.network)
        self._saliency.values.copy_(state[SALIENCY])

    def result(self) -> dict[str, Tensor]:
        """Return the snapshots up to now. With a goal, add the tables so far and those that would come next."""
        rest = removals(self.architecture, self._saliency.by_group(), self._cost, {}) if self._goal else ()
        return pack([*self._snapshots, self._snapshot()], [*self._path, *(prunable(widths) for _, widths in rest)])


def ready_to_prune(network: Detector, architecture: Architecture) -> Detector:
    """Return the unpruned network with a full table, which is the form that pruning starts from."""
    groups = network.layout.groups
    for name, width in architecture.shape.channels:
        if width > groups[name]:
            raise InputError(
                f"`channels` gives {name} {width} channels, and with this data and these weights it has {groups[name]}."
            )
    everything = {group: range(width) for group, width in groups.items()}
    return Cut(network, architecture.with_channels(prunable(groups)), everything).network
