from unittest import mock

import numpy as np
import pytest
import torch
from helpers import architecture, as_if_trained

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import folded
from nasyolo.cost import timing
from nasyolo.cost.meter import Meter
from nasyolo.cost.runtimes import RUNTIMES, runtime_for
from nasyolo.models.build import build
from nasyolo.observer import Observer

ON_DEVICES = [
    pytest.param(runtime, device, marks=[pytest.mark.gpu] * (device == "cuda"))
    for runtime in RUNTIMES.values()
    for device in runtime.precisions
    if device != "mps" or torch.backends.mps.is_available()
]


@pytest.mark.parametrize(("runtime", "device"), ON_DEVICES)
def test_a_runtime_runs_the_network_it_is_given(runtime, device):
    if runtime.name == "tensorrt":
        pytest.importorskip("tensorrt")
    sites = [
        "neck.out.p3",
        "neck.out.p4",
        "neck.out.p5",
        "neck.in.p3",
        "neck.in.p4",
        "neck.in.p5",
        "backbone.p2",
        "backbone.p3",
    ]
    spec = architecture(f"model: yolo11n\nimgsz: 64x96\nattention: {dict(zip(sites, BLOCKS, strict=False))}")
    deployed, image = folded(as_if_trained(build(spec, 3), torch.rand(2, 3, 64, 96))), torch.rand(1, 3, 64, 96)
    output = torch.as_tensor((runtime := runtime(torch.device(device))).load(deployed, image)()).float().cpu()
    torch.testing.assert_close(output, deployed(image), rtol=0.02, atol=0.5 if runtime.precision == "fp16" else 0.01)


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
    meter = Meter(runtime_for(torch.device(device)), 3, Observer())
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
    monkeypatch.setattr("nasyolo.cost.meter.interleave", lambda *_: [[np.full(5, ms) for ms in next(attempts)]])
    meter = Meter(runtime_for(torch.device("cpu")), 3, mock.Mock())
    [cost] = meter.calibrate([architecture("model: yolox-nano\nimgsz: 64")])
    assert (cost.latency_ms, meter.observer.notice.call_count) == (expected_ms, notices)
