"""Takes a job to a node that cannot see the driver's files, and brings its checkpoint back.

The files travel in Ray's object store, which keeps one copy on a node for all of its workers.
"""

import math
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import ray

from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.models import ARCHITECTURE, WEIGHTS
from nasyolo.training.job import Job, JobResult, OnProgress, run_job


@dataclass(frozen=True)
class Payload:
    job: Job  # without its data
    classes: tuple[str, ...]
    images: tuple[ray.ObjectRef, ray.ObjectRef]
    files: dict[Path, ray.ObjectRef]  # by their places on the driver


@dataclass(frozen=True)
class RemoteResult(JobResult):
    checkpoint: bytes | None = None


class ObjectStore:
    """Packs jobs on the driver. A file is uploaded once, and stays for as long as it is on the driver's disk."""

    def __init__(self) -> None:
        self._objects, self._lock = dict[tuple[Path, int], ray.ObjectRef](), threading.Lock()

    def payload(self, job: Job) -> Payload:
        checkpoint = (job.segment.resume or job.segment.inherit) if job.segment else None
        weights = job.weights if job.may_distil or not checkpoint else None
        architecture = weights.with_name(ARCHITECTURE) if weights and weights.name == WEIGHTS else None
        needed = filter(None, [checkpoint, weights, architecture])
        with self._lock:
            self._objects = {key: reference for key, reference in self._objects.items() if key[0].exists()}
            files = {file: self._upload(file, file.read_bytes) for file in needed}
            images = self._images(job.data.train), self._images(job.data.val)
        return Payload(replace(job, data=None), job.data.classes, images, files)  # type: ignore[arg-type]

    def _images(self, images: CachedImages) -> ray.ObjectRef:
        return self._upload(images.file, lambda: (images, images.mapped()))

    def _upload(self, file: Path, content: Callable[[], object]) -> ray.ObjectRef:
        if (key := (file, file.stat().st_mtime_ns)) not in self._objects:
            self._objects[key] = ray.put(content())
        return self._objects[key]


def run_payload(payload: Payload, on_progress: OnProgress) -> RemoteResult:
    """Unpack the job on a node, and run it."""
    wanted = list({*payload.images, *payload.files.values()})
    while ray.wait(wanted, num_returns=len(wanted), timeout=1)[1]:
        on_progress(0, math.nan)  # a long transfer is no hang
    train, val = (images.holding(pixels) for images, pixels in ray.get(list(payload.images)))
    with tempfile.TemporaryDirectory(prefix="nasyolo-") as scratch:

        def local_path(file: Path | None) -> Path | None:
            return file and Path(scratch, file.name)

        for file, reference in payload.files.items():
            Path(scratch, file.name).write_bytes(ray.get(reference))
        job = replace(
            payload.job, data=TrainingData(payload.classes, train, val), weights=local_path(payload.job.weights)
        )
        if segment := job.segment:
            segment = replace(
                segment,
                inherit=local_path(segment.inherit),
                resume=local_path(segment.resume),
                save=local_path(segment.save),
            )
        result = run_job(replace(job, segment=segment), on_progress)
        return RemoteResult(**vars(result), checkpoint=segment.save.read_bytes() if segment and segment.save else None)
