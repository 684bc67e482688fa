"""The int8 graph: that it is int8 throughout, and near its float self."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import SMALLEST, architecture, as_if_trained
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from nasyolo.blocks.layers import folded
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.inference.int8 import WEIGHT_LIMIT
from nasyolo.inference.int8.convert import to_int8
from nasyolo.inference.int8.rewrites import rewrite
from nasyolo.inference.ort import OnnxForward, onnxruntime
from nasyolo.inference.precision import in_precision
from nasyolo.models.build import build
from nasyolo.models.folder import TrainedModel
from nasyolo.models.onnx import to_onnx
from nasyolo.space import Size
from nasyolo.training import conversion, quantisation
from nasyolo.training.conversion import Conversion
from nasyolo.training.validation import letterboxed
from nasyolo.utils.hardware import CPU


def executed(graph):
    """Count the operators that ONNX Runtime runs, after its own fusions."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "optimised.onnx", 4
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load("optimised.onnx").graph.node)


@pytest.mark.parametrize("activation", ["silu", "relu", "hardswish"])
@pytest.mark.parametrize("model", SMALLEST)
def test_the_graph_enters_int8_once_and_leaves_it_at_the_predictors(model, activation):
    spec = architecture(
        f"{{model: {model}, imgsz: 64, width: 0.25, activation: {activation}, repvgg: {{backbone.*: true}}}}"
    )
    deployed = folded(as_if_trained(build(spec, 3), images := torch.rand(2, 3, 64, 64)))
    graph = in_precision(to_onnx(deployed, spec.imgsz), "int8", [images[:1].numpy()])
    ops = executed(graph)
    convs = sum(isinstance(module, nn.Conv2d) and name != "bins" for name, module in deployed.named_modules())
    assert (ops["QuantizeLinear"], ops["QLinearConv"]) == (1, convs)
    assert ops["DequantizeLinear"] == {"yolo11n": 6, "yolox-nano": 9, "yolo26n": 6, "yolov8n": 6}[model]
    stored = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load_from_string(graph).graph.initializer]
    # Two products of 255 and such a weight still fit in 16 bits, which is all that a CPU without VNNI has for them.
    assert 2 * 255 * max(np.abs(w.astype(int)).max() for w in stored if w.dtype == np.int8) < 2**15


def test_triplet_runs_in_float_and_the_network_around_it_in_int8():
    spec = architecture("{model: yolo11n, imgsz: 64, width: 0.25, attention: {backbone.p3: triplet}}")
    deployed = folded(as_if_trained(build(spec, 3), images := torch.rand(2, 3, 64, 64)))
    ops = executed(in_precision(to_onnx(deployed, spec.imgsz), "int8", [images[:1].numpy()]))
    convs = sum(isinstance(module, nn.Conv2d) and name != "bins" for name, module in deployed.named_modules())
    assert (ops["QuantizeLinear"], ops["QLinearConv"]) == (3, convs - 3)  # the runtime adds one, to change the layout


def test_the_hardswish_rewrite_changes_no_output():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Hardswish(), nn.Conv2d(8, 8, 1), nn.Hardswish())
    model, image = onnx.load_from_string(to_onnx(layers, Size(32, 32))), 20 * torch.randn(1, 3, 32, 32)
    rewrite(model.graph)
    assert "HardSwish" not in {node.op_type for node in model.graph.node}
    output = OnnxForward(model.SerializeToString(), 1)(image)
    torch.testing.assert_close(torch.from_numpy(output), layers(image), atol=1e-4, rtol=1e-4)


@settings(max_examples=6)
@given(groups=st.sampled_from([1, 2, 3]), seed=st.integers(0, 99))
def test_rounded_weights_leave_a_convs_mean_output_in_place(groups, seed):
    """One large weight makes the grid coarse. The inputs vary little around a large mean, as after a ReLU."""
    torch.manual_seed(seed)
    layers = nn.Sequential(nn.Conv2d(3, 48, 1), conv := nn.Conv2d(48, 6, 1, groups=groups)).requires_grad_(False)
    layers[0].bias.uniform_(2, 6)
    conv.weight.uniform_(0, 0.4 / WEIGHT_LIMIT)[:, 0] = 1  # so all others round to zero
    image = torch.rand(1, 3, 32, 32)
    graph = to_int8(onnx.load_from_string(to_onnx(layers, Size(32, 32))), [image.numpy()], [])
    error = (torch.from_numpy(OnnxForward(graph, 1)(image)) - layers(image)).mean((0, 2, 3))
    assert error.abs().max() < 0.03  # uncorrected, it is 0.2 or more


@pytest.fixture
def converter(model, shapes):
    trained = TrainedModel.load(model)
    return Conversion(trained, TrainingData.decoded(read_dataset(shapes), Size(96, 96), Path("cache")).train)


def test_fine_tuning_recovers_what_a_coarse_grid_costs_and_stays_on_that_grid(converter, monkeypatch):
    monkeypatch.setattr(quantisation, "WEIGHT_LIMIT", limit := 7)
    images = letterboxed(converter.images, range(4)).inputs
    float_maps = folded(converter.trained.network).maps(images)
    errors = []
    for steps in (0, 12):
        monkeypatch.setattr(quantisation, "STEPS", steps)
        tuned = quantisation.fine_tuned(converter.trained.network, [images], lambda: images, CPU)
        errors.append(
            tuned.imitation_loss(tuned.maps(images), float_maps) - tuned.imitation_loss(float_maps, float_maps)
        )
    assert errors[1] < 0.8 * errors[0]
    weight = tuned.stages.p4.down.pconv.conv.weight.flatten(1)
    steps = weight / weight.abs().amax(1, keepdim=True) * limit
    torch.testing.assert_close(steps, steps.round(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("scores", "is_tuned"), [((49.8, 50), False), ((49, 50, 49.9), True), ((49, 50, 48), False)], ids=str
)
def test_a_fine_tuned_graph_ships_only_where_calibration_loses_and_it_does_better(
    converter, monkeypatch, scores, is_tuned
):
    """The scores are those of the calibrated graph, the float one and the fine-tuned one."""
    left, tuned = list(scores), replace(converter.trained, network=build(converter.trained.architecture, 3))
    monkeypatch.setattr(Conversion, "_score", lambda self, graph: left.pop(0))
    monkeypatch.setattr(Conversion, "_fine_tuned", lambda self: tuned)
    monkeypatch.setattr(TrainedModel, "graph", lambda self, dynamic: b"tuned" if self is tuned else b"plain")
    monkeypatch.setattr(conversion, "in_precision", lambda graph, precision, examples: graph)
    assert (converter.graph("int8") == b"tuned", left) == (is_tuned, [])
