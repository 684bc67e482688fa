"""Spreads a full training over several devices."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from nasyolo.executors import Failure, Progress
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.training.job import Job, OnProgress, fit
from nasyolo.training.ranks import Rank
from nasyolo.utils.errors import InputError, RunError
from nasyolo.utils.observer import Observer
from nasyolo.utils.parallel import usable_cores

# Images for each device. BatchNorm sees only its own, and few give it noisy statistics.
GOOD_SHARD, MIN_SHARD = 8, 2


def devices_for(batch: int, devices: Sequence[torch.device], observer: Observer, *, named: bool) -> list[torch.device]:
    """Return the devices to train on. Unless the user named them, use only as many as the batch can feed."""
    fed, advice = max(1, batch // GOOD_SHARD), f"--batch {GOOD_SHARD * len(devices)}"
    if len(devices) > fed and not named:
        observer.notice(f"A batch of {batch} is enough for {fed} of the {len(devices)} GPUs. {advice} uses them all.")
        return list(devices[:fed])
    if len(devices) > max(1, batch // MIN_SHARD):
        raise InputError(f"A batch of {batch} cannot be shared among {len(devices)} devices. Give {advice}, or fewer.")
    if len(devices) > fed:
        observer.notice(
            f"Each device gets under {GOOD_SHARD} images of a batch, which may cost accuracy. Try {advice}."
        )
    return list(devices)


def fit_on(devices: Sequence[torch.device], job: Job, on_progress: OnProgress) -> None:
    """Train with DDP, leaving the result in the job's checkpoint. This process stops all workers if one fails."""
    threads, count = max(1, usable_cores() // len(devices)), len(devices)
    jobs = {n: replace(job, device=torch.device(job.device.type), rank=Rank(n, count)) for n in range(count)}
    with tempfile.TemporaryDirectory() as scratch:
        work = partial(_fit_shard, Path(scratch, "meeting"))
        with WorkerPool(ProcessWorker(work, threads, device) for device in devices) as workers:
            for number, message in workers.run(jobs, attempts=1):
                if isinstance(message, Failure):
                    raise RunError(f"The training failed in process {number + 1} of {count}: {message.reason}")
                if number == 0 and isinstance(message, Progress):
                    on_progress(*message)


def _fit_shard(rendezvous: Path, job: Job, on_progress: OnProgress) -> bool:
    with job.rank.joined(rendezvous, job.device):
        fit(job, on_progress)
    return True
