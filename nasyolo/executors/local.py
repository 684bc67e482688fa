"""Runs jobs in processes on this machine."""

from collections.abc import Sequence
from functools import cached_property

import torch

from nasyolo.executors.base import MAX_THREADS, Capacity, Demand, Executor
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.latency import TimingOptions
from nasyolo.space import Architecture
from nasyolo.training.job import run_job
from nasyolo.training.probe import seconds_per_step
from nasyolo.utils.hardware import CPU, free_memory, training_label
from nasyolo.utils.parallel import usable_cores


class LocalExecutor(Executor):
    def __init__(self, devices: Sequence[torch.device]) -> None:
        self.devices, self._cores = list(dict.fromkeys(devices)), usable_cores()
        self.device, self.trained_on = torch.device(devices[0].type), training_label(devices[0])

    def capacity(self, demand: Demand) -> Capacity:
        slots = self.slots(demand)
        if self.device == CPU:
            return Capacity(len(slots), max_shares=MAX_THREADS // self._threads(demand))
        return Capacity(len(slots), gpus=len(set(slots)))

    def timing_device(self, timing: TimingOptions | None) -> torch.device:
        return self.devices[0]

    def probe(self, demand: Demand, architecture: Architecture, classes: int, batch: int) -> float:
        return seconds_per_step(architecture, classes, batch, self.slots(demand)[0], self._threads(demand))

    def start(self, demand: Demand) -> WorkerPool:
        # In reverse, so that the first device gets jobs last: timings pause the work on it.
        return WorkerPool(ProcessWorker(run_job, self._threads(demand), device) for device in self.slots(demand)[::-1])

    def slots(self, demand: Demand) -> list[torch.device]:
        """Return each worker's device. Devices take turns, so that few workers still spread over many devices."""
        devices = self.devices
        if demand.workers:
            return [devices[turn % len(devices)] for turn in range(demand.workers)]
        host = self._cores / len(devices), self._free_bytes[CPU] / len(devices)
        room = {device: demand.workers_per_device(device.type, self._free_bytes[device], *host) for device in devices}
        slots = [device for turn in range(max(room.values())) for device in devices if turn < room[device]]
        return slots[: int(min(demand.trainings, len(slots)))] or devices[:1]

    def _threads(self, demand: Demand) -> int:
        return max(1, self._cores // len(self.slots(demand)))

    @cached_property
    def _free_bytes(self) -> dict[torch.device, int]:
        """Read once, before the workers take the memory."""
        return {device: free_memory(device) for device in {CPU, *self.devices}}
