"""The main loop of every worker, on this machine or on a cluster."""

import errno
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import torch

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.kind import BlockKind
from nasyolo.executors import Failure, Progress, Signal, Work
from nasyolo.utils.errors import RunError
from nasyolo.utils.hardware import claim_cpu


class Connection(Protocol):
    def send(self, message: Any, /) -> None: ...

    def recv(self) -> Any: ...

    def poll(self) -> bool: ...


def serve(connection: Connection, work: Work, blocks: dict[str, BlockKind], device: torch.device) -> None:
    BLOCKS.update(blocks)  # with those that the user registered
    if device.type == "cuda":
        torch.cuda.set_device(device)  # jobs name no GPU, so that any worker can take them
    with suppress(EOFError, OSError):  # the driver has gone
        while True:
            connection.send(Signal.READY)
            while isinstance(message := connection.recv(), Signal):  # meant for the job that has just ended
                pass
            job, threads = message
            claim_cpu(threads)
            connection.send(_attempt(work, job, connection))


def _attempt(work: Work, job: Any, connection: Connection) -> Any:
    paused = 0.0

    def on_progress(step: int, loss: float) -> None:
        nonlocal paused
        connection.send(Progress(step, loss))
        if connection.poll() and connection.recv() is Signal.PAUSE:
            start = time.perf_counter()
            connection.send(Signal.PAUSED)
            connection.recv()
            paused += time.perf_counter() - start

    try:
        end = work(job, on_progress)
    except RunError as error:
        return Failure(str(error))
    except Exception as error:  # whatever breaks one candidate must not end the search
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOMEM):
            return error  # the machine's fault, so the candidate keeps its turn
        return Failure(f"{type(error).__name__}: {error}")
    return replace(end, seconds=end.seconds - paused) if paused else end
