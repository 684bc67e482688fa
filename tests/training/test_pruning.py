import json
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import architecture, as_if_trained, write
from standins import FormulaMeter, latency

from nasyolo.blocks.layers import folded
from nasyolo.data import read_dataset
from nasyolo.data.augment import Batches
from nasyolo.data.cache import TrainingData
from nasyolo.families.channels import prunable
from nasyolo.models.build import build
from nasyolo.models.counts import gflops
from nasyolo.models.folder import TrainedModel
from nasyolo.models.tensors import load_tensors
from nasyolo.search.channel_tables import fit_prices
from nasyolo.space import Recipe
from nasyolo.training import trainer
from nasyolo.training.job import Job, fit
from nasyolo.training.pruning.cost import CostModel
from nasyolo.training.pruning.saliency import Saliency
from nasyolo.training.pruning.selection import removals, smallest_table
from nasyolo.training.resume import ResumeCheckpoint
from nasyolo.utils.hardware import CPU

SMALL = "model: yolo11n\nimgsz: 64\nlevels: p3-p4\nwidth: 0.5\ntrain: {batch: 8}\n"
TABLE = {"backbone.p3": 32, "backbone.p3.skip": 0, "backbone.p4.0": 0, "head.reg.p3": 32, "head.reg.p4.middle": 16}


@pytest.fixture
def data(shapes):
    return TrainingData.decoded(read_dataset(shapes), architecture(SMALL).imgsz, Path("cache"))


def test_saliency_is_the_squared_gradient_of_a_gate_on_the_channel(data):
    """The gate multiplies the output of both BatchNorms that the shortcut adds together."""
    network = as_if_trained(build(architecture(SMALL), 3), torch.rand(4, 3, 64, 64))
    gate = torch.ones(16, requires_grad=True)
    body = network.stages["p3"].body
    body.cv1.bn.register_forward_hook(lambda _, x, y: y * torch.cat((torch.ones(16), gate))[:, None, None])
    body.m[0].cv2.bn.register_forward_hook(lambda _, x, y: y * gate[:, None, None])
    images, targets = Batches(data.train, Recipe(), 8, 0, CPU).draw(mixing=False)
    network.loss(network.maps(images), targets).backward()
    (saliency := Saliency(network)).update()
    np.testing.assert_allclose(saliency.by_group()["backbone.p3.main"], 0.03 * gate.grad**2, rtol=0.01, atol=1e-6)


def test_the_block_that_goes_first_is_the_least_salient_for_its_latency():
    spec = architecture("model: yolo11n\nimgsz: 256")
    saliency = {group: np.full(width, 1e6) for group, width in spec.layout.groups.items()}
    # Equally useless, but P3 has 16 times the cells of P5.
    saliency["head.reg.p3"][1::4] = saliency["head.reg.p5"][:16] = 1
    (first, _), (second, _) = islice(removals(spec, saliency, CostModel(spec), {}), 2)
    assert first["head.reg.p3"].tolist() == [index for index in range(64) if index % 4 != 1]
    assert (len(first["head.reg.p5"]), second["head.reg.p5"].tolist()) == (64, list(range(16, 64)))


def test_the_cost_model_counts_what_fvcore_counts():
    for spec in (architecture(f"{SMALL}channels: {TABLE}"), architecture("model: yolox-tiny\nimgsz: 64")):
        _, dense, depthwise, *_ = CostModel(spec).amounts([spec.layout.groups])[0]
        assert 2e-9 * (dense + depthwise) == pytest.approx(gflops(folded(build(spec, 1)), spec.imgsz), rel=0.02)


@pytest.mark.parametrize("device_prices", [(0.02, 1e-10, 0, 0, 0, 0), (0, 1e-7, 1e-7, 0, 0, 0)], ids=["gpu", "mcu"])
def test_prices_are_fitted_to_the_device(device_prices):
    spec = architecture("model: yolo11n\nimgsz: 256\nwidth: 0.5")
    device = CostModel(spec, device_prices)
    prices = fit_prices(spec, lambda forms: device.predict([form.layout.groups for form in forms]))
    unseen = [spec.layout.groups, {group: 0 for group in prunable(spec.layout.groups) if group.endswith("0.middle")}]
    np.testing.assert_allclose(CostModel(spec, prices).predict(unseen), device.predict(unseen), rtol=0.12)


@pytest.mark.parametrize("model", ["yolo11n", "yolox-nano"])
def test_the_imitation_loss_is_least_at_the_teachers_predictions(model):
    network = build(architecture(f"model: {model}\nwidth: 0.25"), 3)
    lesson = [torch.randn_like(level) for level in network.maps(torch.rand(2, 3, 64, 64))]
    maps = [level.clone().requires_grad_() for level in lesson]
    (least := network.imitation_loss(maps, lesson)).backward()
    assert max(level.grad.abs().max() for level in maps) < 1e-6
    assert network.imitation_loss([level + torch.randn_like(level) for level in lesson], lesson) > 1.1 * least


class Killed(Exception):
    pass


@pytest.mark.parametrize("killed_at", [6, 18])
def test_a_kill_before_or_during_pruning_resumes_to_the_same_weights(data, monkeypatch, killed_at):
    monkeypatch.setattr("nasyolo.training.resume.MAX_SHARE", 1e9)
    monkeypatch.setattr("nasyolo.training.pruning.trainer.ROUND_STEPS", 4)
    spec = architecture(f"{SMALL}channels: {TABLE}\nattention: {{neck.out.p3: se}}").with_epochs(6)
    job = Job(architecture=spec, data=data, weights=None, seed=0, device=CPU)
    whole, step = fit(job), trainer.Trainer.step

    def step_or_die(self, *batch):
        if self.taken == killed_at + 1:
            raise Killed
        return step(self, *batch)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(trainer.Trainer, "step", step_or_die)
        fit(replace(job, checkpoint=ResumeCheckpoint(Path("run.safetensors"))))
    checkpoint = ResumeCheckpoint(Path("run.safetensors"))
    assert checkpoint.taken == killed_at
    resumed = fit(replace(job, checkpoint=checkpoint))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert whole.layout.groups == spec.layout.groups


@pytest.mark.parametrize("device", ["cpu", "cpu,cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_train_gives_the_network_of_the_table_and_it_detects(nasyolo, shapes, device):
    file = write("a.yaml", f"{SMALL}channels: {TABLE}".replace("batch: 8", "batch: 16"))
    options = "--data", shapes, "--weights", "none", "--epochs", 30, "--device", device
    metrics = json.loads(nasyolo("train", file, *options, "--json").stdout)
    assert metrics["map"] > 30
    weights = load_tensors(Path(metrics["folder"], "model.safetensors"))
    assert weights["stages.p3.body.cv2.conv.weight"].shape == (32, 32, 1, 1)
    assert not [name for name in weights if name.startswith("stages.p4.body.m.")]
    assert dict(TrainedModel.load(Path(metrics["folder"])).architecture.shape.channels) == TABLE


@pytest.fixture
def train(nasyolo, shapes, monkeypatch):
    """With a latency that is a formula."""
    monkeypatch.setattr("nasyolo.latency.meters.Meter", FormulaMeter)
    options = "--data", shapes, "--weights", "none", "--epochs", 1, "--device", "cpu", "--out", "m"
    return lambda text, *more, status=0: nasyolo("train", write("a.yaml", SMALL + text), *options, *more, status=status)


def test_train_learns_a_table_for_a_share_and_keeps_it_through_a_kill(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nasyolo.commands.train.ModelWriter", mock.Mock(side_effect=KeyboardInterrupt))
        train("prune: 60%", status=130)
    monkeypatch.setattr("nasyolo.commands.train.TableSearch", None)
    train("prune: 0.6")
    learnt = TrainedModel.load(Path("m")).architecture
    assert 0.9 * 0.6 <= latency(learnt) / latency(learnt.unpruned()) <= 0.6
    assert not Path("m/.unfinished").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prune: fit", "needs a budget"),
        ("prune: 50", "from 0.05 to 1"),
        ("prune: 0.5\nchannels: {backbone.p3: 16}", "Keep one of the two"),
        ("channels: {backbone.p5: 16}", "unknown channel group of yolo11n"),
        ("channels: {backbone.p3: 128}", "has 64 channels"),
        ("channels: {head.cls.p3: 128}", "it has 32"),
        ("channels: {backbone.p3: 0}", "cannot be 0"),
        ("channels: {backbone.p4.0.0.middle: 0}", "cannot be 0"),
        ("channels: {backbone.p3: 1.5}", "whole number"),
        ("channels: {neck.stage.td3: 20}\nattention: {neck.out.p3: cotnet}", "multiple of 8"),
    ],
)
def test_a_bad_table_or_share_is_refused_before_any_training(train, monkeypatch, text, message):
    monkeypatch.setattr(trainer.Trainer, "step", None)
    assert message in " ".join(train(text, status=2).stderr.split())
    assert not Path("m").exists()


def test_a_share_below_the_smallest_network_names_that_latency(train, monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "step", None)
    least = latency(architecture(SMALL).with_channels(smallest_table(architecture(SMALL))))
    assert f"smallest network takes {least:.2f} ms" in " ".join(train("prune: 0.05", status=2).stderr.split())
