"""Our YOLOX against the published counts and the reference implementation."""

from pathlib import Path

import pytest
import torch
from helpers import ROOT, architecture, as_if_trained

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


@pytest.fixture
def pair():
    """The reference and ours, with weights passed through a checkpoint as the reference saves it."""
    pytest.importorskip("yolox", reason="the oracle needs `pip install --no-deps pixeltable-yolox==0.4.3`")
    from yolox_reference import Reference

    def make(model, classes):
        theirs = Reference(model, classes)
        for predictor in theirs.network.head.reg_preds:
            predictor.bias.data += 1  # boxes large enough for a box to take several cells
        as_if_trained(theirs, torch.rand(2, 3, 64, 96), theirs.maps)
        torch.save({"start_epoch": 300, "model": theirs.network.state_dict(), "optimizer": {}}, "official.pth")
        tensors = read_checkpoint(resolve_weights(["official.pth"], [model])[model]).tensors
        return theirs, build(architecture(f"model: {model}"), classes, tensors).eval()

    return make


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


@pytest.mark.parametrize("model", SCALES)
def test_an_official_checkpoint_gives_the_references_output(pair, model):
    theirs, ours = pair(model, 80)
    assert len(ours.state_dict()) == len(theirs.network.state_dict())
    images = torch.rand(2, 3, 96, 64)
    with torch.no_grad():
        torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mixing", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_loss_and_gradients_equal_the_references(pair, case, mixing):
    theirs, ours = pair("yolox-nano", 3)
    for _ in range(3):
        targets = random_targets(*CASES[case])
        images, results = torch.rand(len(targets.boxes), 3, 96, 128), []
        for network, predictor in ((theirs, theirs.network.head.reg_preds[0]), (ours, ours.reg_preds["0"])):
            network.train().enter_phase(0, mixing=mixing)
            loss = network.loss(network.maps(images), targets)
            results.append((loss, torch.autograd.grad(loss, predictor.weight)))
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_awkward_images_train(case):
    network, targets = build(architecture("model: yolox-nano"), 3), random_targets(*CASES[case])
    images, optimizer = torch.rand(len(targets.boxes), 3, 96, 128), torch.optim.AdamW(network.parameters(), 1e-3)
    losses = []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(network.loss(network.maps(images), targets))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_nano_does_not_stall_from_scratch(real_data):
    """With BatchNorm biases at zero this seed scores 1."""
    stock = architecture("model: yolox-nano\nimgsz: 64").lasting(24)
    data = TrainingData.decoded(read_dataset(real_data / "bccd"), stock.imgsz, Path("cache"))
    assert (
        run_job(Job(architecture=stock, data=data, weights=None, seed=0, device=torch.device("cpu"))).metrics["map"]
        > 18
    )


@pytest.mark.parametrize(("model", "side", "published"), [("yolox-nano", 416, 1.045), ("yolox-s", 640, 26.686)])
def test_gflops(model, side, published):
    at_64 = count(build(architecture(f"model: {model}"), 80), Size(64, 64)).gflops
    assert at_64 * (side / 64) ** 2 == pytest.approx(published, rel=0.005)


def test_the_improved_yolox_s_is_the_papers():
    improved = read_architecture(ROOT / "spaces/published/improved_yolox_s.yaml")
    network = build(improved, 80)
    strides = [module.conv.stride[0] for module in network.modules() if isinstance(module, RepVGG)]
    assert (strides.count(1), strides.count(2)) == (12, 6)
    ours, stock = (count(each, Size(64, 64)) for each in (network, build(improved.stock(), 80)))
    assert ours.params_fused - stock.params_fused == 137_728
    assert (ours.gflops - stock.gflops) * 100 == pytest.approx(0.481, abs=0.005)


def test_folding_twice_is_harmless():
    image = torch.rand(1, 3, 64, 64)
    once = folded(build(architecture("model: yolox-nano\nrepvgg: {'*': true}\nattention: {neck.in.*: cotnet}"), 3))
    assert torch.equal(folded(once)(image), once(image))
