"""Lets several processes share one training. Each takes a part of every batch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import distributed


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
        """Join the process group. Its members meet in a file and talk on loopback, so no port is open to others."""
        if os.name != "nt":
            loopback = "lo" if sys.platform == "linux" else "lo0"
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        store = distributed.FileStore(str(meeting), self.count)
        distributed.init_process_group(backend, store=store, rank=self.number, world_size=self.count)
        yield
        distributed.destroy_process_group()  # skipped after an error, when it could wait for ever
