"""The pool, on real processes, and how a study is spread over this machine's devices."""

import sys
import time
from contextlib import contextmanager
from unittest import mock

import psutil
import pytest
import standins
import torch
from hypothesis import given
from hypothesis import strategies as st
from standins import InlinePool

from nasyolo.executors import Failure, Progress, Signal
from nasyolo.executors.base import Demand
from nasyolo.executors.local import LocalExecutor
from nasyolo.executors.pool import Submission, WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.latency import TimingOptions
from nasyolo.latency.meters import meter_for
from nasyolo.search.prefetch import Prefetch
from nasyolo.search.sampling.proposer import propose
from nasyolo.space import parse_space
from nasyolo.utils import hardware
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU, DeviceId
from nasyolo.utils.observer import Observer


def processes(count):
    return WorkerPool(ProcessWorker(standins.misbehave) for _ in range(count))


def run_one(pool, submission):
    pool.submit(submission)
    return next(message for _ in range(200) for _, message in pool.poll() if not isinstance(message, Progress))


def test_workers_outlast_errors_deaths_and_hangs_and_leave_a_full_disk_to_the_driver():
    with processes(1) as workers:
        ends = dict(workers.run(dict(enumerate(["ok", "ok", "raise", "die once"]))))
        assert ends[2] == Failure("MemoryError: no room")
        assert ends[0].metrics == ends[1].metrics != ends[3].metrics
        assert "died with exit code 9" in dict(workers.run({0: "die"}, attempts=1))[0].reason
        with pytest.raises(OSError, match="No space left"):
            list(workers.run({0: "full"}))


def test_a_timing_stops_the_trainings_on_its_device_and_is_not_counted_in_them():
    with processes(1) as workers:
        workers.submit(Submission("long", 75))
        next(news for _ in range(200) for news in workers.poll())

        def steps_during(site):
            with workers.paused_at(site):
                list(workers.poll(0))
                time.sleep(0.4)
                return len(list(workers.poll(0)))

        assert steps_during(DeviceId.of(CPU)) == 0 < steps_during(DeviceId(hardware.this_host(), "another GPU"))
        with workers.paused_at(DeviceId.of(CPU)):
            time.sleep(2)
        end = next(news for _ in range(200) for _, news in workers.poll() if not isinstance(news, Progress))
        assert 1.4 < end.seconds < end.metrics["clock"] - 2.3
        assert run_one(workers, Submission(0, "ok", shares=2)).metrics["threads"] == 2
        assert "it hung" in run_one(workers, Submission(0, "hang", timeout=0.5)).reason


@pytest.mark.parametrize(
    ("had_it", "expected"), [(False, "done"), (True, Failure("5 machines were lost while they ran it"))]
)
def test_a_job_is_not_blamed_for_the_idle_workers_of_a_lost_node(had_it, expected):
    def worker(*messages):
        receive, nothing = mock.Mock(side_effect=messages), lambda: None
        return mock.Mock(device_id=DeviceId("far", None), receive=receive, cause_of_death=nothing, replacement=nothing)

    lost = [worker(*[Signal.READY] * had_it, EOFError) for _ in range(8)]
    with WorkerPool([*lost, worker(Signal.READY, "done")]) as workers:
        assert dict(workers.run({0: None})) == {0: expected}


def test_jobs_go_to_the_emptiest_gpu_and_never_to_one_that_is_being_timed():
    class Held(WorkerPool):
        def _supervise(self, worker, order):
            """The job never ends."""

    with Held(mock.Mock(device_id=DeviceId("host", gpu)) for gpu in "aabbcc") as workers:
        with workers.paused_at(DeviceId("host", "a")):
            for key in range(5):
                workers.submit(Submission(key, None))
            assert [worker.device_id.gpu for worker in workers._busy] == list("bcbc")
        assert [worker.device_id.gpu for worker in workers._busy] == list("bcbca")


@pytest.mark.parametrize(("command", "device", "pauses"), [(False, None, 1), (True, None, 1), (True, "remote", 0)])
def test_every_meter_clears_its_device_first(command, device, pauses):
    line = f'"{sys.executable}" -c "print(1.5)" {{onnx}}' if command else None
    meter, cleared = meter_for(TimingOptions(command=line, device=device), CPU, 1, Observer(), None), []
    stock, other = (arch for _, arch in parse_space("model: yolox-nano\nwidth: 0.25\nlevels: p3\nimgsz: [64, 96]"))
    meter.calibrate([stock])
    meter.pause = contextmanager(lambda site: iter([cleared.append(site)]))
    meter.measure([other], stock)
    assert cleared == [DeviceId.of(CPU)] * pauses


def test_the_sampler_does_not_wait_for_the_slowest(search, report, monkeypatch):
    """One candidate ends only when nothing else is left to do."""
    sound, held = InlinePool.poll, []

    def news(self, seconds=0):
        if not held and (slow := [order for order in self._waiting if not order.job.architecture.is_stock]):
            held.append(slow[0])
        if len(self._waiting) > 1 and self._waiting[0] in held:
            self._waiting.rotate(-1)
        return sound(self)

    monkeypatch.setattr(InlinePool, "poll", news)
    search("--trials", 20, "--workers", 4)
    assert InlinePool.trained[-1].attention == held[0].job.architecture.attention
    assert sum(not trial["stock"] and trial["map"] is not None for trial in report()["trials"]) == 20


def test_many_workers_still_leave_the_sampler_results_to_learn_from(search, trained, monkeypatch):
    blind = []

    def counting(count, study, space, sampler):
        proposals = propose(count, study, space, sampler)
        blind.append(len(proposals) * (not study.scored))
        return proposals

    monkeypatch.setattr("nasyolo.search.driver.propose", counting)
    search("--trials", 24, "--workers", 64, budget=99)
    assert (sum(blind), sum(not arch.is_stock for arch in trained)) == (8, 24)


@given(st.integers(1, 500), st.floats(0, 1e5), st.floats(0, 600))
def test_prefetching_never_starves_a_worker_and_runs_ahead_only_for_a_busy_driver(workers, screening, sampling):
    prefetch = Prefetch(workers, screening, sampling)
    assert workers <= prefetch.shortage(0) <= workers * 4 / 3 + 0.5
    assert prefetch.batch(prefetch.shortage(workers - 1)) > 0 == prefetch.batch(prefetch.shortage(2 * workers))
    assert screening <= 3 * workers * sampling or prefetch.shortage(workers) == 0


@pytest.fixture
def four_gpus(monkeypatch):
    """The third is old, and the fourth is full."""

    def memory(device):
        if device.index == 3:
            raise RuntimeError("CUDA error: out of memory")
        return 8e10, 8e10

    monkeypatch.setattr(hardware, "cuda_works", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Old" if device.index == 2 else "New")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6 if device.index == 2 else 9, 0))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: mock.Mock(available=8e10))
    monkeypatch.setattr(hardware, "Path", mock.Mock(side_effect=OSError))  # no container's limit
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    monkeypatch.setattr("nasyolo.executors.local.usable_cores", lambda: 16)


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (None, [0, 1]),
        ("cuda", [0, 1]),
        ("0", [0]),
        ("3,1", [3, 1]),
        ("[0, 1]", [0, 1]),
        ("cuda:1, cuda:0", [1, 0]),
    ],
)
def test_all_gpus_of_one_precision_by_default_and_else_those_named(four_gpus, named, expected):
    assert [device.index for device in hardware.choose_devices(named, Observer())] == expected


@pytest.mark.parametrize(
    ("named", "expected"), [("0,2", "do not train alike"), ("0,cpu", "alike"), ("0,0", "twice"), ("0,4", "finds 4")]
)
def test_devices_that_cannot_work_together_are_refused(four_gpus, named, expected):
    with pytest.raises(InputError, match=expected):
        hardware.choose_devices(named, Observer())


@pytest.mark.parametrize(
    ("trainings", "asked", "slots"), [(99, None, [0, 1] * 3), (3, None, [0, 1, 0]), (99, 4, [0, 1, 3, 0])]
)
def test_workers_take_turns_over_the_gpus_that_have_room(four_gpus, trainings, asked, slots):
    machine = LocalExecutor(hardware.choose_devices("0,1,3", Observer()))
    assert [device.index for device in machine.slots(Demand(16, trainings, asked))] == slots
    assert (machine.trained_on, machine.device.index) == ("New, bf16", None)


def test_a_lone_job_gets_the_threads_of_the_idle_workers(monkeypatch):
    monkeypatch.setattr("nasyolo.executors.local.usable_cores", lambda: 4)
    capacity = LocalExecutor([CPU]).capacity(Demand(1, 99, 4))
    assert [capacity.shares(count) for count in (1, 2, 3, 9)] == [4, 2, 1, 1]
