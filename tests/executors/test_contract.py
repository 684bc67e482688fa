"""What every executor must do. It is checked on local processes and on a real Ray cluster."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import architecture
from safetensors.torch import load_file

from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.executors import Failure, Progress
from nasyolo.executors.base import Demand
from nasyolo.executors.pool import Submission
from nasyolo.search.rungs import Rungs
from nasyolo.search.setup import open_executor
from nasyolo.training.job import Job, run_job
from nasyolo.utils.hardware import CPU, DeviceId, on_threads
from nasyolo.utils.observer import Observer

MODEL = architecture("model: yolo11n\nimgsz: 64\nwidth: 0.25\nlevels: p3-p4\ntrain: {batch: 8}")
DEMAND = Demand(batch_gflops=1, trainings=9, workers=1)


@pytest.fixture(params=["local", "ray"])
def running(request, sealed_cluster):
    with ExitStack() as stack:
        patch, address = stack.enter_context(pytest.MonkeyPatch.context()), None
        patch.setattr("nasyolo.executors.local.usable_cores", lambda: 1)
        if request.param == "ray":
            cluster = stack.enter_context(sealed_cluster())
            cluster.add("node")
            address = cluster.address
            for name, value in cluster.environment.items():
                patch.setenv(name, value)
        executor = stack.enter_context(open_executor(address, "cpu", Observer()))
        step_seconds = executor.probe(DEMAND, MODEL, 3, 2)
        yield executor, step_seconds, stack.enter_context(executor.start(DEMAND))


@pytest.fixture
def job(shapes, tmp_path_factory):
    data = TrainingData.decoded(read_dataset(shapes), MODEL.imgsz, tmp_path_factory.mktemp("drivers-only"))
    return Job(architecture=MODEL.with_epochs(2), data=data, weights=None, seed=0, device=CPU)


def result_of(pool, job):
    return dict(pool.run({0: job}))[0]


def check_it_offers_what_was_asked_for(running):
    executor, step_seconds, pool = running
    assert executor.capacity(DEMAND).workers == pool.count == 1
    assert executor.device == executor.timing_device(None) == CPU
    assert 0 < step_seconds < 60


def check_results_and_checkpoints_are_as_in_this_process(running, job):
    results, length = {}, (MODEL.recipe, job.steps)
    for place, run in (("drivers-only-here", run_job), ("drivers-only-there", lambda job: result_of(running[2], job))):
        parent, child = Path(place, "parent").resolve(), Path(place, "child").resolve()
        with on_threads(1):
            run(replace(job, segment=Rungs().parent(*length, parent)))
            metrics = run(replace(job, segment=Rungs().screening(*length, parent, child))).metrics
        results[place] = metrics, load_file(child)
    (expected, expected_weights), (actual, weights) = results.values()
    assert actual == expected and expected["map"] > 0
    torch.testing.assert_close(weights, expected_weights, atol=0, rtol=0)


def check_a_timing_pauses_the_job_and_a_failure_is_reported(running, job):
    pool = running[2]
    pool.submit(Submission("long", replace(job, architecture=MODEL.with_epochs(9999))))
    assert isinstance(next(message for _ in range(200) for _, message in pool.poll()), Progress)
    with pool.paused_at(DeviceId.of(CPU)):
        list(pool.poll(0))
        assert not list(pool.poll(0.6))
    assert isinstance(next(message for _ in range(200) for _, message in pool.poll()), Progress)
    pool.cancel_all()
    failure = result_of(pool, replace(job, architecture=MODEL))  # its epochs are not set
    assert isinstance(failure, Failure) and "AssertionError" in failure.reason


def test_the_contract(running, job):
    """One test, because starting an executor takes longer than all of the checks."""
    check_it_offers_what_was_asked_for(running)
    check_results_and_checkpoints_are_as_in_this_process(running, job)
    check_a_timing_pauses_the_job_and_a_failure_is_reported(running, job)
