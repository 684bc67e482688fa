"""Processes that stay warm from one job to the next, and what they say to the one that drives them."""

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
    """The driver's end of a process that runs `serve`. One thread at a time talks to it, and any may kill it."""

    site: DeviceId

    @abstractmethod
    def give(self, job: Any, shares: int) -> None:
        """With the threads of that many workers."""

    @abstractmethod
    def tell(self, signal: Signal) -> None: ...

    @abstractmethod
    def listen(self, seconds: float) -> Any:
        """Its next message, or None. Like the two above, it raises EOFError once the worker has died."""

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def cause_of_death(self) -> str | None:
        """None if its whole machine has gone, which is no fault of its job."""

    @abstractmethod
    def successor(self) -> Worker | None:
        """A new one in its place. This waits for as long as that place is taken."""
