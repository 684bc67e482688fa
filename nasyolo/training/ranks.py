"""One training in several processes, each with a part of every batch."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


@dataclass(frozen=True)
class Rank:
    number: int
    count: int

    def part_of(self, batch: int) -> slice:
        return slice(batch * self.number // self.count, batch * (self.number + 1) // self.count)

    def share_of(self, batch: int) -> float:
        return len(range(batch)[self.part_of(batch)]) / batch

    @contextmanager
    def joined(self, meeting: Path, device: torch.device) -> Iterator[None]:
        """They meet in a file and talk on loopback, so nothing listens on the network."""
        if os.name != "nt":
            loopback = "lo" if sys.platform == "linux" else "lo0"
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        store = distributed.FileStore(str(meeting), self.count)
        distributed.init_process_group(backend, store=store, rank=self.number, world_size=self.count)
        yield
        distributed.destroy_process_group()  # after an error this could wait for ever, and the process is killed


ALONE = Rank(0, 1)


def in_step_with_the_others(module: nn.Module) -> nn.Module:
    """BatchNorm works on each process's own images, and the model gets the first one's statistics."""
    # A 1×1 conv's gradient has two equivalent layouts, and it warns when it meets the other.
    warnings.filterwarnings("ignore", "Grad strides do not match")
    # A block may leave parameters out for a while, as Triplet does in its warm-up.
    return DistributedDataParallel(module, find_unused_parameters=True)
