"""Weights with another activation: loading them as they are, and changing them to it."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
import torch
from helpers import architecture, as_if_trained, assert_same_output, words, write
from torch import nn

from nasyolo import api
from nasyolo.blocks.layers import ConvNorm
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.families.layers import convs_of
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Size
from nasyolo.training.blend import Blend
from nasyolo.training.fusion import fuse
from nasyolo.training.job import Job, fit
from nasyolo.training.resume import ResumeCheckpoint
from nasyolo.utils.hardware import CPU

SMALL = "model: yolo11n\nimgsz: 64\nlevels: p3-p4\nwidth: 0.25\ntrain: {batch: 8, epochs: 2}\n"


def saved_with(activation, file="mine.pt"):
    """Save a model that Ultralytics builds from a YAML file with this `activation`."""
    from ultralytics.nn.modules import Conv
    from ultralytics.nn.tasks import DetectionModel, yaml_model_load

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Conv, "default_act", Conv.default_act)  # it would keep the new one for later models
        model = DetectionModel(yaml_model_load("yolo11n.yaml") | {"activation": activation}, nc=3, verbose=False)
    torch.save({"model": as_if_trained(model, torch.rand(2, 3, 64, 64)), "train_args": {"imgsz": 64}}, file)
    return model


@pytest.mark.parametrize("activation", ["torch.nn.ReLU()", "torch.nn.Hardswish()", "torch.nn.LeakyReLU(0.1)"])
def test_a_checkpoint_runs_with_its_own_activation(activation):
    theirs, image = saved_with(activation), torch.rand(1, 3, 64, 64)
    assert_same_output(api.load_model("mine.pt", "cpu").run(image), theirs(image)[0])


def test_an_activation_with_other_settings_is_not_taken_for_ours(nasyolo, shapes):
    saved_with("torch.nn.LeakyReLU(0.3)")
    assert read_checkpoint(Path("mine.pt")).activation == "silu"
    assert "uses LeakyReLU with other settings" in words(nasyolo("val", "mine.pt", "--data", shapes, status=2).stderr)


@pytest.mark.parametrize(("old", "new"), [("silu", "relu"), ("relu", "silu")])
def test_a_fused_blend_trains_as_torchs_does(old, new):
    (blend := Blend(old, new, 10, CPU)).advance(2)
    plain, x = ConvNorm(4, 8, 3, act=blend), torch.randn(3, 4, 6, 6)
    fuse(fused := copy.deepcopy(plain))
    assert "forward" in vars(fused)
    normal = plain.bn(plain.conv(x))
    expected = 0.7 * getattr(nn.functional, old)(normal) + 0.3 * getattr(nn.functional, new)(normal)
    for unit in (plain, fused):
        torch.testing.assert_close(unit(x), expected, atol=1e-5, rtol=1e-4)
    slopes = [torch.autograd.grad(unit(x).square().sum(), list(unit.parameters())) for unit in (plain, fused)]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("extra", ["", "channels: {backbone.p3: 16}"], ids=["whole", "pruned"])
def test_a_training_that_stops_during_the_blend_resumes_to_the_same_network(shapes, monkeypatch, extra):
    saved_with("torch.nn.SiLU()")
    monkeypatch.setattr("nasyolo.training.job.BLENDING_SHARE", 0.75)
    shares, advance = [], Blend.advance
    monkeypatch.setattr(Blend, "advance", lambda self, taken: advance(self, taken) or shares.append(self.share.item()))
    data = TrainingData.decoded(read_dataset(shapes), Size(64, 64), Path("cache"))
    job = Job(
        architecture=architecture(f"{SMALL}activation: relu\n{extra}"),
        data=data,
        weights=Path("mine.pt"),
        seed=0,
        device=CPU,
    )
    whole = fit(job)
    assert shares[:9] == pytest.approx([step / 9 for step in range(1, 10)])
    assert {type(layer.act) for layer in convs_of(whole).values() if layer.bn} == {nn.ReLU}

    def stop(step, loss):
        if Path("resume.safetensors").exists():
            raise KeyboardInterrupt

    monkeypatch.setattr("nasyolo.training.job.REPORT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(replace(job, checkpoint=ResumeCheckpoint(Path("resume.safetensors"))), stop)
    torch.testing.assert_close(
        fit(replace(job, checkpoint=ResumeCheckpoint(Path("resume.safetensors")))).state_dict(), whole.state_dict()
    )


@pytest.mark.parametrize(("line", "expected"), [("", "relu"), ("activation: silu", "silu")])
def test_a_file_that_names_no_activation_keeps_that_of_the_weights(nasyolo, shapes, line, expected):
    saved_with("torch.nn.ReLU()")
    file = write("a.yaml", SMALL + line + "\nprecision: int8" * (not line))
    printed = nasyolo("train", file, "--data", shapes, "--weights", "mine.pt", "--epochs", 1, "--out", "m", "--json")
    assert TrainedModel.load(Path("m")).architecture.activation == expected
    is_int8 = "QuantizeLinear" in {node.op_type for node in onnx.load("m/model.onnx").graph.node}
    assert is_int8 == Path("m/model-fp32.onnx").exists() == (not line)
    assert json.loads(printed.stdout)["size_mb"] == Path("m/model.onnx").stat().st_size / 1e6
