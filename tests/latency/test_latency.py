import math
import time
from pkgutil import resolve_name
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from helpers import EVERY_BLOCK, architecture, as_if_trained

from nasyolo.blocks import BLOCKS
from nasyolo.blocks.layers import folded
from nasyolo.data import read_dataset
from nasyolo.data.images import read_rgb
from nasyolo.data.letterbox import Letterbox
from nasyolo.families.layout import sites_of
from nasyolo.families.shape import Levels
from nasyolo.latency import TimingOptions, timing
from nasyolo.latency.meters import meter_for
from nasyolo.latency.runtimes import RUNTIMES
from nasyolo.latency.runtimes.base import Runtime
from nasyolo.models.build import build
from nasyolo.models.counts import parameters
from nasyolo.models.folder import TrainedModel
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU
from nasyolo.utils.observer import Observer

OFFERED = [
    pytest.param(name, device, precision, marks=[pytest.mark.gpu] * (device == "cuda"))
    for name, runtime in RUNTIMES.items()
    for device, precisions in resolve_name(runtime).precisions.items()
    for precision in precisions
    if precision != "int8"
    if device != "mps" or torch.backends.mps.is_available()
]
INT8_RUNTIMES = [name for name, path in RUNTIMES.items() if "int8" in resolve_name(path).precisions.get("cpu", ())]


def meter_on(device, observer=None, **options):
    return meter_for(TimingOptions(device=device, **options), CPU, 3, observer or Observer(), None)


def run_in_int8(deployed, image, monkeypatch):
    """Return the int8 graph and each runtime's output. The runtimes share one conversion, since that is slow."""
    runtimes = [meter_on("cpu", runtime=name, precision="int8").runtime for name in INT8_RUNTIMES]
    graph = runtimes[0].graph(deployed, image)
    monkeypatch.setattr(Runtime, "graph", lambda *arguments: graph)
    return onnx.load_from_string(graph).graph, [runtime.load(deployed, image)() for runtime in runtimes]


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
    torch.testing.assert_close(output, deployed(image), rtol=0.02, atol=0.5 if precision == "fp16" else 0.01)


def test_the_int8_runtimes_run_a_quantised_network_that_still_detects(model, shapes, monkeypatch):
    trained = TrainedModel.load(model)
    sample = max(read_dataset(shapes).splits["val"], key=lambda sample: len(sample.labels))
    image = torch.from_numpy(Letterbox(read_rgb(sample.image), trained.architecture.imgsz).input[None])
    [expected] = (deployed := folded(trained.network))(image).numpy()
    objects = expected[4:].max(0) > 0.25
    graph, outputs = run_in_int8(deployed, image, monkeypatch)
    weights = [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT8]
    assert sum(math.prod(tensor.dims) for tensor in weights) > 0.95 * parameters(deployed)
    for [output] in outputs:
        score_error = np.linalg.norm(output[4:] - expected[4:]) / np.linalg.norm(expected[4:])
        assert 0.001 < score_error < 0.1  # in fp32 it is about 1e-6, and with no detections it is 1
        assert np.abs(output - expected)[:4, objects].mean() < 1  # pixels


def test_every_block_runs_in_int8(monkeypatch):
    sites = sites_of(Levels(3, 4))
    blocks = dict(zip(sites[: len(BLOCKS)], BLOCKS, strict=True))
    spec = architecture(f"model: yolo11n\nimgsz: 64\nwidth: 0.25\nlevels: p3-p4\nattention: {blocks}")
    image = torch.rand(1, 3, 64, 64)
    graph, outputs = run_in_int8(folded(as_if_trained(build(spec, 3), torch.rand(2, 3, 64, 64))), image, monkeypatch)
    assert "QuantizeLinear" in {node.op_type for node in graph.node}
    assert all(output.shape == (1, 7, 80) and np.isfinite(output).all() for output in outputs)


def test_drift_cancels_against_the_reference(monkeypatch):
    """The clock is simulated, and the simulated machine gets slower all the time."""
    now = 0.0

    def taking(ms):
        def call():
            nonlocal now
            now += ms / 1000 * (1 + 2 * now)

        return call

    timings = timing.without_drift([taking(3), taking(1)], taking(2), 2, timing.ROUNDS, lambda: now)
    assert timings.drift > 0.5
    assert [timing.summarise(rounds)[0] for rounds in timings.rounds] == pytest.approx([3, 1], rel=0.03)
    assert timing.median_ms(taking(3), 1, lambda: now) > 9


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_what_folds_to_one_graph_has_one_cost(device, monkeypatch):
    monkeypatch.setattr(timing, "BURST_SECONDS", 0)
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
    meter = meter_on("cpu", mock.Mock(), runtime="torch")
    [cost] = meter.calibrate([architecture("model: yolox-nano\nimgsz: 64")])
    assert (cost.latency_ms, meter.observer.notice.call_count) == (expected_ms, notices)


@pytest.mark.parametrize("runtime", ["onnxruntime", "torch", "openvino"])
def test_time_that_goes_to_other_processes_is_no_latency(monkeypatch, runtime):
    """A sleep of 30 ms in each run stands for their turns on the core."""
    meter = meter_on("cpu", runtime=runtime)
    monkeypatch.setattr(meter.runtime, "load", lambda *arguments: lambda: time.sleep(0.03))
    monkeypatch.setattr(timing, "BURST_SECONDS", 0)
    assert meter.glance(architecture("model: yolox-nano\nimgsz: 64")) < 15


def test_noise_is_that_of_the_median_of_the_rounds():
    draws = np.random.default_rng(0)
    timings = [[np.array([ms]) for ms in draws.normal(10, 1, 27)] for _ in range(400)]
    covered = [abs(timing.summarise(rounds)[0] / 10 - 1) < timing.Timing([rounds]).noises[0] for rounds in timings]
    assert 0.85 < np.mean(covered) < 0.99


def test_a_mac_is_timed_on_the_onnx_file():
    target = meter_for(TimingOptions(), torch.device("mps"), 3, Observer(), None).target
    assert (target.runtime, target.precision, target.threads) == ("onnxruntime", "fp32", 1)
