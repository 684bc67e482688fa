"""Compares YOLOX with the published counts and the reference implementation."""

import os
from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import ROOT, architecture, as_if_trained
from torch.nn import BatchNorm2d

from nasyolo.blocks.layers import folded
from nasyolo.blocks.repvgg import RepVGG
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.families.detector import Targets
from nasyolo.families.yolox import SCALES
from nasyolo.models.build import build
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.counts import count
from nasyolo.models.weights import resolve_weights
from nasyolo.space import Size, read_architecture
from nasyolo.training.job import Job, run_job

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
TEST_ALL = os.environ.get("NASYOLO_TEST_ALL")


@pytest.fixture(scope="module")
def pair():
    """Make the reference and nasyolo's network, with weights passed through a checkpoint in the official format."""
    pytest.importorskip("yolox", reason="the oracle needs `pip install --no-deps pixeltable-yolox==0.4.3`")
    from yolox_reference import Reference

    @cache
    def make(model, classes):
        torch.manual_seed(0)
        reference = Reference(model, classes)
        for predictor in reference.network.head.reg_preds:
            predictor.bias.data += 1  # boxes large enough for a box to take several cells
        as_if_trained(reference, torch.rand(2, 3, 64, 96), reference.maps)
        torch.save({"start_epoch": 300, "model": reference.network.state_dict(), "optimizer": {}}, "official.pth")
        tensors = read_checkpoint(resolve_weights(["official.pth"], [model])[model]).tensors
        return reference, build(architecture(f"model: {model}"), classes, tensors).eval()

    yield make
    make.cache_clear()


def random_targets(counts, largest, extent=(128, 96)):
    extent, shape = torch.tensor(extent), (len(counts), max(1, *counts))
    sides = 0.5 + (largest - 0.5) * torch.rand(*shape, 2)
    low = torch.rand(*shape, 2) * (extent - sides)
    present = torch.arange(shape[1]) < torch.tensor(counts)[:, None]
    return Targets(
        torch.cat((low, low + sides), 2) * present[..., None], torch.randint(3, shape), present, present & False
    )


CASES = {
    "usual": ([5, 0, 12], 60),
    "no boxes": ([0, 0], 60),
    "500 boxes": ([500, 1], 40),
    "under a stride": ([9, 3], 5),
}


# These two have every kind of layer. The parameter counts in tests/models check the widths of the other scales.
@pytest.mark.parametrize("model", SCALES if TEST_ALL else ["yolox-nano", "yolox-tiny"])
def test_an_official_checkpoint_gives_the_references_output(pair, model):
    reference, network = pair(model, 80)
    assert len(network.state_dict()) == len(reference.network.state_dict())
    images = torch.rand(2, 3, 96, 64)
    with torch.no_grad():
        torch.testing.assert_close(network(images), reference(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mixing", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_loss_and_gradients_equal_the_references(pair, case, mixing):
    reference, network = pair("yolox-nano", 3)
    images, features = torch.rand(len(CASES[case][0]), 3, 96, 128), {}
    with torch.no_grad():
        for detector in (reference, network):
            detector.train().enter_phase(0, mixing=mixing)
            features[detector] = detector.features(images)
    for _ in range(3):
        targets, results = random_targets(*CASES[case]), []
        for detector, predictor in (
            (reference, reference.network.head.reg_preds[0]),
            (network, network.reg_preds["0"]),
        ):
            loss = detector.loss(detector.head(features[detector]), targets)
            results.append((loss, torch.autograd.grad(loss, predictor.weight)))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_awkward_images_train(case):
    network, targets = build(architecture("model: yolox-s\nwidth: 0.25\ndepth: 0.5"), 3), random_targets(*CASES[case])
    images, optimizer = torch.rand(len(targets.boxes), 3, 96, 128), torch.optim.AdamW(network.parameters(), 1e-3)
    losses = []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(network.loss(network.maps(images), targets))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_batch_norm_biases_start_at_one():
    """The next test shows why they must."""
    norms = [module for module in build(architecture("model: yolox-nano"), 3).modules() if type(module) is BatchNorm2d]
    assert torch.cat([norm.bias for norm in norms]).unique().tolist() == [1]


@pytest.mark.skipif(not TEST_ALL, reason="trains for half a minute; set NASYOLO_TEST_ALL=1")
def test_nano_does_not_stall_from_scratch(real_data):
    """With BatchNorm biases at zero this seed scores 1."""
    stock = architecture("model: yolox-nano\nimgsz: 64").with_epochs(24)
    data = TrainingData.decoded(read_dataset(real_data / "bccd"), stock.imgsz, Path("cache"))
    result = run_job(Job(architecture=stock, data=data, weights=None, seed=0, device=torch.device("cpu")))
    assert result.metrics["map"] > 18


@pytest.mark.parametrize(("model", "side", "published"), [("yolox-nano", 416, 1.045), ("yolox-s", 640, 26.686)])
def test_gflops(model, side, published):
    at_64 = count(build(architecture(f"model: {model}"), 80), Size(64, 64)).gflops
    assert at_64 * (side / 64) ** 2 == pytest.approx(published, rel=0.005)


def test_the_improved_yolox_s_is_the_papers():
    improved = read_architecture(ROOT / "spaces/published/improved_yolox_s.yaml")
    network = build(improved, 80)
    strides = [module.conv.stride[0] for module in network.modules() if isinstance(module, RepVGG)]
    assert (strides.count(1), strides.count(2)) == (12, 6)
    counts, stock = (count(variant, Size(64, 64)) for variant in (network, build(improved.stock(), 80)))
    assert counts.params_fused - stock.params_fused == 137_728
    assert (counts.gflops - stock.gflops) * 100 == pytest.approx(0.481, abs=0.005)


def test_folding_twice_is_harmless():
    image = torch.rand(1, 3, 64, 64)
    once = folded(build(architecture("model: yolox-nano\nrepvgg: {'*': true}\nattention: {neck.in.*: cotnet}"), 3))
    assert torch.equal(folded(once)(image), once(image))
