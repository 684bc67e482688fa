import time
from pkgutil import resolve_name
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import EVERY_BLOCK, architecture, as_if_trained

from nasyolo.blocks.layers import folded
from nasyolo.latency import TimingOptions, timing
from nasyolo.latency.meters import meter_for
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.models.build import build
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

OFFERED = [
    pytest.param(name, device, precision, marks=[pytest.mark.gpu] * (device == "cuda"))
    for name, runtime in RUNTIMES.items()
    for device, precisions in resolve_name(runtime).precisions.items()
    for precision in precisions
    if device != "mps" or torch.backends.mps.is_available()
]


def meter_on(device, observer=None, **options):
    return meter_for(TimingOptions(device=device, **options), CPU, 3, observer or Observer(), None)


@pytest.mark.parametrize(("name", "device", "precision"), OFFERED)
def test_a_runtime_runs_the_network_it_is_given(name, device, precision):
    runtime = meter_on(device, runtime=name, precision=precision).runtime
    spec = architecture(f"model: yolo11n\nimgsz: 64x96\nattention: {EVERY_BLOCK}")
    deployed, image = folded(as_if_trained(build(spec, 3), torch.rand(2, 3, 64, 96))), torch.rand(1, 3, 64, 96)
    try:
        output = torch.as_tensor(runtime.load(deployed, image)()).float().cpu()
    except InputError as missing:
        pytest.skip(str(missing))
    assert (runtime.target.runtime, runtime.target.precision) == (name, precision)
    rtol, atol = {"fp32": (0.02, 0.01), "fp16": (0.02, 0.5), "int8": (0.25, 8)}[precision]
    torch.testing.assert_close(output, deployed(image), rtol=rtol, atol=atol)


def test_drift_cancels_against_the_reference(monkeypatch):
    """On a made-up clock, and a machine that slows down as it goes."""
    now = 0.0

    def taking(ms):
        def call():
            nonlocal now
            now += ms / 1000 * (1 + 2 * now)

        return call

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now)
    timings = timing.without_drift([taking(3), taking(1)], taking(2), 2)
    assert timings.drift > 0.5
    assert [timing.summarise(rounds)[0] for rounds in timings.rounds] == pytest.approx([3, 1], rel=0.03)
    assert timing.summarise(timing.interleave([taking(3)], 1)[0])[0] > 9


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_what_folds_to_one_graph_has_one_cost(device):
    meter = meter_on(device)
    stock, repvgg, cot = (
        architecture(f"model: yolo11n\nimgsz: 64\n{change}")
        for change in ("", "repvgg: {'*': true}\ntrain: {lr: 0.1}", "attention: {neck.out.p3: cot}")
    )
    [reference] = meter.calibrate([stock])
    same, larger = meter.measure([repvgg, cot], stock)
    assert same == reference
    assert larger.params == reference.params + 13 * 64**2 + 2 * 64
    assert 0 < larger.latency_ms <= larger.latency_p95_ms


@pytest.mark.parametrize(("disturbed", "expected_ms", "notices"), [(2, 2.0, 0), (3, 5.0, 1)])
def test_a_disturbed_timing_is_taken_again(monkeypatch, disturbed, expected_ms, notices):
    attempts = iter([[2, 8, 2, 8]] * disturbed + [[2, 2, 2, 2]])
    monkeypatch.setattr("nasyolo.latency.meter.interleave", lambda *_: [[np.full(5, ms) for ms in next(attempts)]])
    meter = meter_on("cpu", mock.Mock())
    [cost] = meter.calibrate([architecture("model: yolox-nano\nimgsz: 64")])
    assert (cost.latency_ms, meter.observer.notice.call_count) == (expected_ms, notices)


@pytest.mark.parametrize("runtime", ["onnxruntime", "torch", "openvino"])
def test_time_that_goes_to_other_processes_is_no_latency(monkeypatch, runtime):
    """A sleep of 30 ms in each run stands for their turns on the core."""
    own = meter_on("cpu", runtime=runtime)
    monkeypatch.setattr(own.runtime, "load", lambda *arguments: lambda: time.sleep(0.03))
    monkeypatch.setattr(timing, "BURST_SECONDS", 0)
    assert own.glance(architecture("model: yolox-nano\nimgsz: 64")) < 15


def test_noise_is_that_of_the_median_of_the_rounds():
    draws = np.random.default_rng(0)
    timings = [[np.array([ms]) for ms in draws.normal(10, 1, 27)] for _ in range(400)]
    covered = [abs(timing.summarise(rounds)[0] / 10 - 1) < timing.noise_of(rounds) for rounds in timings]
    assert 0.85 < np.mean(covered) < 0.99


def test_a_mac_is_timed_on_the_onnx_file():
    target = meter_for(TimingOptions(), torch.device("mps"), 3, Observer(), None).target
    assert (target.runtime, target.precision, target.threads) == ("onnxruntime", "fp32", 1)
