"""Compares YOLO11's network and loss with those of Ultralytics."""

import os
from types import SimpleNamespace

import pytest
import torch
from helpers import architecture, assert_same_output, ultralytics_model

from nasyolo.blocks.layers import folded
from nasyolo.families.detector import Targets
from nasyolo.families.yolo11 import SCALES
from nasyolo.models.build import build, matching_tensors
from nasyolo.models.counts import parameters


@pytest.fixture(scope="module")
def pair():
    """Return Ultralytics' YOLO11n and nasyolo's, with the same weights and in training mode."""
    torch.manual_seed(0)
    reference = ultralytics_model("yolo11n", 3).train()
    reference.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    return reference, build(architecture("model: yolo11n"), 3, reference.state_dict()).train()


def test_a_seed_gives_the_backbone_that_it_gives_in_ultralytics():
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(1)
    expected = DetectionModel("yolo11n.yaml", verbose=False).model[8]
    torch.manual_seed(1)
    stages = build(architecture("model: yolo11n"), 80).stages
    torch.testing.assert_close(list(stages.p5.body.parameters()), list(expected.parameters()), atol=0, rtol=0)


# These two have every kind of layer. The parameter counts in tests/models check the widths of the other scales.
@pytest.mark.parametrize("model", SCALES if os.environ.get("NASYOLO_TEST_ALL") else ["yolo11n", "yolo11l"])
def test_same_weights_give_ultralytics_output(model):
    reference = ultralytics_model(model, 7)
    network = build(architecture(f"model: {model}"), 7, reference.state_dict()).eval()
    assert (
        len(matching_tensors(network, reference.state_dict()))
        == len(reference.state_dict())
        == len(network.state_dict())
    )
    images = torch.rand(2, 3, 96, 64)
    with torch.no_grad():
        assert_same_output(network(images), reference(images)[0])


@pytest.mark.parametrize(("boxes", "largest", "at_once"), [(5, 0.5, 99), (40, 0.5, 99), (40, 0.1, 99), (40, 0.3, 7)])
def test_loss_and_gradients_equal_ultralytics(pair, monkeypatch, boxes, largest, at_once):
    monkeypatch.setattr("nasyolo.families.yolo11.loss.MAX_PAIRS", at_once * 3 * 252)
    reference, network = pair
    images, extent = torch.rand(3, 3, 96, 128, requires_grad=True), torch.tensor([128, 96])
    centres, sides = 0.3 + 0.4 * torch.rand(3, boxes, 2), 0.05 + largest * torch.rand(3, boxes, 2)
    labels, present = torch.randint(3, (3, boxes)), torch.arange(boxes) < torch.tensor([[boxes], [0], [2]])
    batch = {
        "img": images,
        "batch_idx": present.nonzero()[:, 0].float(),
        "cls": labels[present].float(),
        "bboxes": torch.cat((centres, sides), 2)[present],
    }
    corners = torch.cat(((centres - sides / 2) * extent, (centres + sides / 2) * extent), 2) * present[..., None]
    loss = network.loss(network.maps(images), Targets(corners, labels, present, torch.zeros_like(present)))
    expected = reference.loss(batch)[0].sum()
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=0)
    [gradient], [wanted] = torch.autograd.grad(loss, images), torch.autograd.grad(expected, images)
    assert (gradient - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize(("model", "fused", "added"), [("yolo11n", 2_616_248, 61_504), ("yolo11s", 9_443_760, 196_736)])
def test_folded_counts_and_lka_at_the_fusions(model, fused, added):
    stock, lka = (architecture(f"model: {model}\n{blocks}") for blocks in ("", "attention: {neck.fuse.*: lka}"))
    assert [parameters(folded(build(variant, 80))) for variant in (stock, lka)] == [fused, fused + added]
