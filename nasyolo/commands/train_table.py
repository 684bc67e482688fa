"""Learns the table of channels for `train`, when the architecture has `prune` in place of `channels`."""

from dataclasses import dataclass, replace
from pathlib import Path

from nasyolo.commands.train_source import TrainSource
from nasyolo.data.cache import TrainingData
from nasyolo.latency import TimingOptions
from nasyolo.latency.meter import Meter
from nasyolo.latency.meters import meter_for, meter_like
from nasyolo.models.tensors import load_tensors, save_tensors
from nasyolo.search.channel_tables import OVERSHOOT, fit_prices, table_within, timer_of
from nasyolo.search.rungs import Rungs
from nasyolo.space import Architecture
from nasyolo.space.architecture import FIT, Prune
from nasyolo.study.study import prune_limit_ms
from nasyolo.training.inputs import Inputs
from nasyolo.training.job import Job
from nasyolo.training.pruning.selection import smallest_table
from nasyolo.training.pruning.snapshots import pack, path_in
from nasyolo.training.pruning.trainer import Goal
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer


def stored_table(architecture: Architecture, file: Path) -> Architecture | None:
    """Return the architecture with the table that an interrupted training had chosen, if it got that far."""
    path = path_in(load_tensors(file), architecture) if file.exists() else []
    return architecture.with_channels(path[0]) if len(path) == 1 else None


@dataclass(frozen=True)
class TableSearch:
    unpruned: Architecture
    meter: Meter
    unpruned_ms: float
    limit_ms: float

    @classmethod
    def of(cls, source: TrainSource, prune: Prune, inputs: Inputs, observer: Observer) -> TableSearch:
        """Time both ends, so that a limit out of reach is refused before any training."""
        settings, classes = source.study and source.study.settings, len(inputs.dataset.classes)
        if prune == FIT and not (settings and settings.budget_ms):
            raise InputError(
                "`prune: fit` needs a budget. Give a share such as `prune: 0.5`, or run `nasyolo search` on the file."
            )
        if settings:
            meter = meter_like(settings.target, settings.chip, inputs.device, classes, observer, settings.class_widths)
            meter.postprocessed = settings.postprocessed
        else:
            device = CPU if source.precision == "int8" else inputs.device
            meter = meter_for(TimingOptions(), device, classes, observer, None)
        meter.require([(unpruned := source.architecture.unpruned()).precision])
        whole, least = meter.calibrate([unpruned, unpruned.with_channels(smallest_table(unpruned))])
        limit = prune_limit_ms(prune, whole.latency_ms, settings.budget_ms or 0 if settings else 0)
        if limit < least.latency_ms:
            raise InputError(
                f"`prune: {prune}` asks for {limit:.2f} ms on {meter.target}, and the smallest network takes "
                f"{least.latency_ms:.2f} ms. Ask for more, or lower `imgsz`."
            )
        return cls(unpruned, meter, whole.latency_ms, limit)

    def run(self, inputs: Inputs, data: TrainingData, file: Path) -> Job:
        """Return the pruning run, which is as short as a search's."""
        job = inputs.job(self.unpruned, data, inputs.lengths.proxy_epochs(self.unpruned.recipe), inputs.seed)
        prices = fit_prices(self.unpruned, timer_of(self.meter, self.unpruned))
        goal = Goal(OVERSHOOT * self.limit_ms / self.unpruned_ms, prices)
        return replace(job, goal=goal, segment=Rungs().pruning_run(job.architecture.recipe, job.whole_steps, file))

    def choose(self, goal: Goal, file: Path, observer: Observer) -> Architecture:
        """Choose a table from the finished run, and leave only that in its file."""
        timer = timer_of(self.meter, self.unpruned)
        table = table_within(self.limit_ms, self.unpruned, file, goal.prices, timer)
        save_tensors(pack([], [table]), file)
        [ms] = timer([pruned := self.unpruned.with_channels(table)])
        target = replace(self.meter.target, precision=pruned.precision or self.meter.target.precision)
        observer.notice(f"Pruning takes it from {self.unpruned_ms:.2f} to {ms:.2f} ms on {target}.")
        return pruned
