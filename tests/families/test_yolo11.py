"""Our graph and loss against Ultralytics' own."""

from types import SimpleNamespace

import pytest
import torch
from helpers import architecture, assert_same_output, ultralytics_model

from nasyolo.families.detector import Targets
from nasyolo.families.yolo11 import SCALES
from nasyolo.models.build import build, fitting_tensors
from nasyolo.models.counts import count


@pytest.mark.parametrize("model", SCALES)
def test_same_weights_give_ultralytics_output(model):
    theirs = ultralytics_model(model, 7)
    ours = build(architecture(f"model: {model}"), 7, theirs.state_dict()).eval()
    assert len(fitting_tensors(ours, theirs.state_dict())) == len(theirs.state_dict()) == len(ours.state_dict())
    images = torch.rand(2, 3, 96, 64)
    with torch.no_grad():
        assert_same_output(ours(images), theirs(images)[0])


@pytest.mark.parametrize(("boxes", "largest", "at_once"), [(5, 0.5, 99), (40, 0.5, 99), (40, 0.1, 99), (40, 0.3, 7)])
def test_loss_and_gradients_equal_ultralytics(monkeypatch, boxes, largest, at_once):
    monkeypatch.setattr("nasyolo.families.yolo11.assign.MOST_PAIRS", at_once * 3 * 252)
    theirs = ultralytics_model("yolo11n", 3).train()
    theirs.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    ours = build(architecture("model: yolo11n"), 3, theirs.state_dict()).train()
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
    loss = ours.loss(ours.maps(images), Targets(corners, labels, present, torch.zeros_like(present)))
    expected = theirs.loss(batch)[0].sum()
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=0)
    [own], [wanted] = torch.autograd.grad(loss, images), torch.autograd.grad(expected, images)
    assert (own - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize(("model", "fused", "added"), [("yolo11n", 2_616_248, 61_504), ("yolo11s", 9_443_760, 196_736)])
def test_folded_counts_and_lka_at_the_fusions(model, fused, added):
    stock, lka = (architecture(f"model: {model}\nimgsz: 64\n{c}") for c in ("", "attention: {neck.fuse.*: lka}"))
    assert [count(build(each, 80), each.imgsz).params_fused for each in (stock, lka)] == [fused, fused + added]
