"""What a CUDA graph needs of a step. All but the marked tests run without a GPU."""

from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import EVERY_BLOCK, SMALLEST, architecture
from torch.utils._python_dispatch import TorchDispatchMode

from nasyolo.data import paint, read_dataset
from nasyolo.data.augment import Batches
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.models.build import build
from nasyolo.models.detector import Targets
from nasyolo.space import Recipe, Size
from nasyolo.training import stepper
from nasyolo.training.graphed import Graphed
from nasyolo.training.schedule import Cosine

CPU = torch.device("cpu")


def targets_of(count, device="cpu"):
    low = 40 * torch.rand(2, count, 2, device=device)
    counted = torch.ones(2, count, dtype=torch.bool, device=device)
    return Targets(torch.cat((low, low + 20), 2), counted.long(), counted, ~counted)


class HostTensors(TorchDispatchMode):
    """Lists the operations that take values from the host, which a capture forbids."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if "lift_fresh" in str(operation) or any(torch.is_tensor(a) and a.is_cpu and a.ndim for a in arguments):
            self.found.append(operation)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("model", SMALLEST)
def test_a_step_never_waits_for_the_device(model):
    """Tensors on the meta device have no values, so reading one, or a shape that depends on one, raises."""
    spec = architecture(f"model: {model}\nattention: {EVERY_BLOCK}\nrepvgg: {{backbone.p3: true}}")
    network, images, targets = build(spec, 3).to("meta"), torch.rand(2, 3, 64, 96, device="meta"), targets_of(4, "meta")
    with HostTensors() as host:
        network.loss(network.maps(images), targets).backward()
    assert not host.found
    assert all(each.grad is not None for each in network.parameters() if each.requires_grad)


@pytest.mark.parametrize("model", SMALLEST)
def test_the_gpus_fixed_shapes_give_the_same_loss_and_gradients(model, monkeypatch):
    network, targets = build(architecture(f"model: {model}"), 3), targets_of(5)
    targets.counted[1] = False
    maps = network.maps(torch.rand(2, 3, 64, 96))
    expected = network.loss(maps, targets)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    loss = network.loss(maps, targets.padded(32))
    torch.testing.assert_close(*((each, *torch.autograd.grad(each, maps)) for each in (loss, expected)))


def test_a_new_phase_is_told_apart_only_where_the_code_differs():
    network = build(architecture("model: yolo11n\nattention: {neck.out.p3: {triplet: {warmup_epochs: 2}}}"), 3)
    phases = []
    for epoch, mixing in ((0, True), (1, True), (2, True), (3, False)):
        network.enter_phase(epoch, mixing=mixing)
        phases.append(network.phase)
    assert [phases.index(phase) for phase in phases] == [0, 0, 2, 3]


@pytest.mark.parametrize("capturable", [True, False])
def test_graphs_are_captured_anew_for_more_boxes_or_another_phase(monkeypatch, recwarn, capturable):
    """The stand-in for a graph repeats the captured call, on the very tensors that it was captured with."""
    log, phase = [], ["early"]

    class Graph:
        capturing = None

        def replay(self):
            log.append("replay")
            self.loss.copy_(self.images.sum() + self.targets.counted.sum())

    def gradients(images, targets):
        graph, Graph.capturing = Graph.capturing, None
        if graph and not capturable:
            raise RuntimeError("operation not permitted when stream is capturing")
        log.append("capture" if graph else "eager")
        if not graph:
            return images.sum() + targets.counted.sum()
        graph.images, graph.targets, graph.loss = images, targets, torch.zeros(())
        return graph.loss

    cuda = mock.MagicMock(CUDAGraph=Graph, graph=lambda own, stream: nullcontext(setattr(Graph, "capturing", own)))
    cuda.stream = cuda.device = nullcontext
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(Graphed, "has_failed", False)
    graphed, losses, expected = Graphed(gradients, lambda: phase[0], CPU), [], []
    for step, boxes in enumerate([3, 9, 30, 2, 70, 3, 100, 5, 5, 5, 5, 5]):
        phase[0] = "early" if step < 8 else "late"
        losses.append(graphed(images := torch.rand(2, 3, 4, 4), targets_of(boxes)))
        expected.append(images.sum() + 2 * boxes)
    torch.testing.assert_close(losses, expected)
    assert log == (["eager", "eager", "capture", "replay", "replay"] * 3 if capturable else ["eager"] * 12)
    assert len(recwarn) == (not capturable)


def test_batches_made_from_held_images_are_the_hosts(shapes):
    samples, recipe = read_dataset(shapes).splits["val"], Recipe(degrees=20, mixup=0.5, hue=0.1)
    host, held = (CachedImages(samples, Size(64, 96), Path("images.rgb")) for _ in range(2))
    held._pixels = torch.from_numpy(np.fromfile(held.file, np.uint8))
    with mock.patch.object(paint, "on_device", wraps=paint.on_device) as on_device:
        (expected, wanted), (images, targets) = (Batches(e, recipe, 8, 0, CPU).draw(mixing=True) for e in (host, held))
    assert on_device.call_count == 1
    torch.testing.assert_close(targets, wanted)
    torch.testing.assert_close(images, expected, atol=0.03, rtol=0)
    assert (images - expected).abs().mean() < 0.003


@pytest.mark.gpu
@pytest.mark.parametrize("model", SMALLEST)
def test_replayed_steps_follow_eager_ones(shapes, monkeypatch, model):
    spec, device = architecture(f"model: {model}\nimgsz: 96\nattention: {EVERY_BLOCK}"), torch.device("cuda", 0)
    data = TrainingData.decoded(read_dataset(shapes), spec.imgsz, Path("cache"))
    monkeypatch.setattr(stepper, "training_dtype", lambda device: torch.float32)

    def run():
        torch.manual_seed(0)
        own = stepper.Stepper(build(spec, 3), Cosine(Recipe(optimizer="sgd", lr=1e-4), 8), device, pretrained=False)
        batches = Batches(data.train, spec.recipe, 8, 0, device)
        return torch.stack([own.step(*batches.draw(mixing=True)) for _ in range(8)]), own

    replayed, own = run()
    assert own._gradients.graph
    monkeypatch.setattr(stepper, "Graphed", lambda gradients, phase, device: gradients)
    torch.testing.assert_close(replayed, run()[0], atol=0, rtol=0.05)
