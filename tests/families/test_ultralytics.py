"""Compares the networks and losses of YOLOv8, YOLO11 and YOLO26 with those of Ultralytics."""

import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import architecture, ultralytics_model

from nasyolo.blocks.layers import folded
from nasyolo.families import MODELS
from nasyolo.families.detector import Targets
from nasyolo.families.postprocess import top_scores
from nasyolo.models.build import build, matching_tensors
from nasyolo.models.counts import parameters

TEST_ALL = os.environ.get("NASYOLO_TEST_ALL")
# The parameter counts in tests/models check the widths of the other scales.
TESTED = [name for name, model in MODELS.items() if model.ultralytics_graph and (TEST_ALL or re.search(r"\dn", name))]


@pytest.fixture(scope="module", params=TESTED)
def pair(request):
    """Return Ultralytics' network and nasyolo's, with the same weights and in training mode."""
    torch.manual_seed(0)
    reference = ultralytics_model(request.param, 3).train()
    reference.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5, epochs=10)
    return reference, build(architecture(f"model: {request.param}"), 3, reference.state_dict()).train()


def test_a_seed_gives_the_backbone_that_it_gives_in_ultralytics():
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(1)
    expected = DetectionModel("yolo11n.yaml", verbose=False).model[8]
    torch.manual_seed(1)
    stages = build(architecture("model: yolo11n"), 80).stages
    torch.testing.assert_close(list(stages.p5.body.parameters()), list(expected.parameters()), atol=0, rtol=0)


@pytest.mark.parametrize("model", TESTED if TEST_ALL else [*TESTED, "yolo11l"])
@torch.no_grad()
def test_same_weights_give_ultralytics_output(model):
    reference = ultralytics_model(model, 7).double()
    network = build(architecture(f"model: {model}"), 7, reference.state_dict()).eval().double()
    assert (
        len(matching_tensors(network, reference.state_dict()))
        == len(reference.state_dict())
        == len(network.state_dict())
    )
    output, [expected, _] = network(images := torch.rand(2, 3, 96, 64).double()), reference(images)
    if reference.end2end:
        rows = [top_scores(image, 0, expected.shape[1]) for image in output.numpy()]
        output, expected = (torch.as_tensor(np.array(both))[:, :20].float() for both in (rows, expected))
    torch.testing.assert_close(output, expected, atol=1e-4, rtol=0, check_dtype=False)
    assert parameters(folded(network)) == parameters(reference.float().fuse(verbose=False))


def assert_same_loss(pair, size, centres, sides):
    """The boxes are shares of the image. The first image has them all, the second none and the third two."""
    (reference, network), boxes = pair, centres.shape[1]
    images, extent = torch.rand(3, 3, *size, requires_grad=True), torch.tensor(size[::-1])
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


@pytest.mark.parametrize(("boxes", "largest", "at_once"), [(5, 0.5, 99), (40, 0.5, 99), (40, 0.1, 99), (40, 0.3, 7)])
def test_loss_and_gradients_equal_ultralytics(pair, monkeypatch, boxes, largest, at_once):
    monkeypatch.setattr("nasyolo.families.yolo11.loss.MAX_PAIRS", at_once * 3 * 252)
    assert_same_loss(pair, (96, 128), 0.3 + 0.4 * torch.rand(3, boxes, 2), 0.05 + largest * torch.rand(3, boxes, 2))


def test_long_thin_boxes_late_in_a_training_get_ultralytics_loss(pair):
    reference, network = pair
    reference.criterion = reference.init_criterion()
    for _ in range(6):
        getattr(reference.criterion, "update", list)()
    network.enter_phase(6.5, mixing=True, epochs=10)
    sides = torch.tensor([0.3, 0.05]) + torch.rand(3, 9, 2) * torch.tensor([0.6, 0.3])
    assert_same_loss(pair, (64, 640), 0.45 + 0.1 * torch.rand(3, 9, 2), sides)


@pytest.mark.parametrize(("model", "fused", "added"), [("yolo11n", 2_616_248, 61_504), ("yolo11s", 9_443_760, 196_736)])
def test_folded_counts_and_lka_at_the_fusions(model, fused, added):
    stock, lka = (architecture(f"model: {model}\n{blocks}") for blocks in ("", "attention: {neck.fuse.*: lka}"))
    assert [parameters(folded(build(variant, 80))) for variant in (stock, lka)] == [fused, fused + added]
