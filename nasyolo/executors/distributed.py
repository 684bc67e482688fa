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
SOUND_PART, LEAST_PART = 8, 2


def devices_for(batch: int, devices: Sequence[torch.device], observer: Observer, *, named: bool) -> list[torch.device]:
    """Of devices that the user did not name, only as many as the batch can feed."""
    fed, advice = max(1, batch // SOUND_PART), f"--batch {SOUND_PART * len(devices)}"
    if len(devices) > fed and not named:
        observer.notice(f"A batch of {batch} is enough for {fed} of the {len(devices)} GPUs. {advice} uses them all.")
        return list(devices[:fed])
    if len(devices) > max(1, batch // LEAST_PART):
        raise InputError(f"A batch of {batch} cannot be shared among {len(devices)} devices. Give {advice}, or fewer.")
    if len(devices) > fed:
        observer.notice(
            f"Each device gets under {SOUND_PART} images of a batch, which may cost accuracy. Try {advice}."
        )
    return list(devices)


def fit_on(devices: Sequence[torch.device], job: Job, on_progress: OnProgress) -> None:
    """Leaves the result in the job's savepoint. This process only watches, so that it can end them all if one fails."""
    threads, count = max(1, usable_cores() // len(devices)), len(devices)
    jobs = {n: replace(job, device=torch.device(job.device.type), rank=Rank(n, count)) for n in range(count)}
    with tempfile.TemporaryDirectory() as scratch:
        work = partial(_fit_part, Path(scratch, "meeting"))
        with WorkerPool(ProcessWorker(work, threads, device) for device in devices) as workers:
            for number, news in workers.run(jobs, lives=1):
                if isinstance(news, Failure):
                    raise RunError(f"The training failed in process {number + 1} of {count}: {news.reason}")
                if number == 0 and isinstance(news, Progress):
                    on_progress(*news)


def _fit_part(meeting: Path, job: Job, on_progress: OnProgress) -> bool:
    with job.rank.joined(meeting, job.device):
        fit(job, on_progress)
    return True
