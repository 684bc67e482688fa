"""Runs training jobs in long-lived worker processes. `base.Executor` is the interface.

This file holds the protocol between the driver and one worker.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from nasyolo.utils.hardware import DeviceId

# These are read only as a process starts.
ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages for the heap make a step about 3% faster
    "TORCH_CPP_LOG_LEVEL": "ERROR",  # its advice on distributed training is for us, and not for users
}

# Takes a job, and a function to call often with the steps taken and the recent loss.
Work = Callable[[Any, Callable[[int, float], None]], Any]


class Progress(NamedTuple):
    step: int
    loss: float


@dataclass(frozen=True)
class Failure:
    reason: str


class Signal(Enum):
    READY = auto()  # for a job
    PAUSE = auto()
    PAUSED = auto()
    RESUME = auto()


class Worker(ABC):
    """The driver's handle on a process that runs `serve`. One thread at a time talks to it; any may kill it."""

    device_id: DeviceId

    @abstractmethod
    def submit(self, job: Any, shares: int) -> None:
        """Start the job, with the threads of `shares` workers."""

    @abstractmethod
    def send_signal(self, signal: Signal) -> None: ...

    @abstractmethod
    def receive(self, seconds: float) -> Any:
        """Return the next message, or None. Like the two methods above, raise EOFError if the worker has died."""

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def cause_of_death(self) -> str | None:
        """Return None if the whole machine has gone, which is not the fault of the job."""

    @abstractmethod
    def replacement(self) -> Worker | None:
        """Start a new worker in the same slot. This blocks while other work holds the slot."""
