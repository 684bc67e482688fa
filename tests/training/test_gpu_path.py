"""Tests the code that runs on a GPU. All but the marked tests use stand-ins, and so run without one."""

import functools
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import EVERY_BLOCK, SMALLEST, architecture
from torch.utils._python_dispatch import TorchDispatchMode

from nasyolo.blocks.layers import folded
from nasyolo.data import read_dataset, warp
from nasyolo.data.augment import Batches
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.families.detector import Targets
from nasyolo.inference import torch_model
from nasyolo.inference.model import Model
from nasyolo.latency.deployment import time_model
from nasyolo.latency.meter import Meter
from nasyolo.latency.runtimes import tensorrt
from nasyolo.latency.runtimes.base import runtime_for
from nasyolo.models.build import build
from nasyolo.models.folder import TrainedModel
from nasyolo.models.tensors import load_tensors, save_tensors
from nasyolo.space import Recipe, Size
from nasyolo.training import trainer
from nasyolo.training.distil import Teacher, with_distillation
from nasyolo.training.graphed import Graphed
from nasyolo.training.schedule import Cosine
from nasyolo.training.validation import evaluate_cached
from nasyolo.utils.errors import RunError
from nasyolo.utils.observer import Observer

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
    assert all(parameter.grad is not None for parameter in network.parameters() if parameter.requires_grad)


@pytest.mark.parametrize("model", SMALLEST)
def test_the_gpus_fixed_shapes_give_the_same_loss_and_gradients(model, monkeypatch):
    network, targets = build(architecture(f"model: {model}"), 3), targets_of(5)
    targets.counted[1] = False
    maps = network.maps(torch.rand(2, 3, 64, 96))
    expected = network.loss(maps, targets)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    loss = network.loss(maps, targets.padded(32))
    torch.testing.assert_close(*((value, *torch.autograd.grad(value, maps)) for value in (loss, expected)))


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

    cuda = mock.MagicMock(CUDAGraph=Graph, graph=lambda graph, stream: nullcontext(setattr(Graph, "capturing", graph)))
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
    with mock.patch.object(warp, "on_device", wraps=warp.on_device) as on_device:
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
    monkeypatch.setattr(trainer, "training_dtype", lambda device: torch.float32)

    def run():
        torch.manual_seed(0)
        session = trainer.Trainer(build(spec, 3), Cosine(Recipe(optimizer="sgd", lr=1e-4), 8), device, pretrained=False)
        batches = Batches(data.train, spec.recipe, 8, 0, device)
        return torch.stack([session.step(*batches.draw(mixing=True)) for _ in range(8)]), session

    replayed, session = run()
    assert session._gradients.graph
    monkeypatch.setattr(trainer, "Graphed", lambda gradients, phase, device: gradients)
    torch.testing.assert_close(replayed, run()[0], atol=0, rtol=0.05)


@pytest.mark.parametrize("model", SMALLEST)
def test_a_gpus_own_steps_run_on_the_meta_device(shapes, monkeypatch, model):
    """This covers batches made on the device, a teacher, and the fp16 network that is timed and delivered."""
    spec, meta = architecture(f"model: {model}\nimgsz: 64\nattention: {EVERY_BLOCK}"), torch.device("meta")
    images = CachedImages(read_dataset(shapes).splits["val"], spec.imgsz, Path("images.rgb"))
    held = images.holding(torch.empty(images.mapped().shape, dtype=torch.uint8, device=meta))
    pixels, targets = Batches(held, Recipe(mixup=0.5), 4, 0, meta).draw(mixing=True)
    teacher = Teacher(TrainedModel(spec, "abc", build(spec.stock(), 3)), spec.imgsz, meta)
    forward, network = torch_model.torch_forward(folded(build(spec, 3)), meta, "fp16"), build(spec, 3).to(meta)
    with HostTensors() as host:
        features = network.features(pixels)
        with_distillation(network.loss(network.head(features), targets), features, teacher(pixels)).backward()
        output = forward(pixels)
    assert not host.found
    assert (output.shape, output.dtype) == ((4, 7, 84), torch.float32)


def test_predict_on_cuda_replays_the_graph_that_is_timed(monkeypatch):
    graph = mock.Mock(return_value=torch.zeros(1, 7, 84))
    monkeypatch.setattr(torch_model, "_GraphedForward", capture := mock.Mock(return_value=graph))
    monkeypatch.setattr(torch_model, "move_model", lambda network, device: network)
    monkeypatch.setattr(torch_model, "choose_device", lambda name: torch.device(name))
    monkeypatch.setattr("nasyolo.latency.runtimes.base.device_name", str)
    monkeypatch.setattr("nasyolo.latency.runtimes.eager.torch", mock.Mock())
    monkeypatch.setattr("nasyolo.latency.runtimes.eager.synchronise", synchronise := mock.Mock())
    monkeypatch.setattr("nasyolo.latency.timing.BURST_SECONDS", 0)
    spec, cuda = architecture("model: yolox-nano\nimgsz: 64\nwidth: 0.25"), torch.device("cuda", 0)
    TrainedModel(spec, "abc", network := build(spec, 3)).save(Path("m"), demo=False)
    delivered = torch_model.load_torch(Path("m"), "cuda:0", "fp16", None)
    runtime_for(cuda).load(network, mock.MagicMock(shape=(1, 3, 64, 64)))
    assert [call.args[1:] for call in capture.call_args_list] == [((64, 64), cuda)] * 2
    assert len(delivered.run(np.zeros((3, 3, 64, 64), np.float32))) == graph.call_count == 3
    assert time_model(delivered)[1] == "cuda:0, torch, fp16"
    assert (capture.call_count, synchronise.call_count) == (2, graph.call_count - 3)


def test_validation_takes_its_batches_from_the_device_that_holds_the_images(shapes):
    images, devices = CachedImages(read_dataset(shapes).splits["val"], Size(64, 64), Path("images.rgb")), []
    held = images.holding(torch.empty(images.mapped().shape, dtype=torch.uint8, device="meta"))

    def run(inputs):
        devices.append(inputs.device.type)
        return np.zeros((len(inputs), 7, 84), np.float32)

    evaluate_cached(Model(run, None, "abc", images.size, batch_size=6), held)
    assert devices == ["meta"] * 3


def test_the_fp16_loss_scale_starts_as_high_as_it_can_and_is_saved(monkeypatch):
    monkeypatch.setattr(trainer, "training_dtype", lambda device: torch.float16)
    monkeypatch.setattr(trainer, "MAX_FUSED_THREADS", 0)
    spec = architecture("model: yolox-nano\nwidth: 0.25")
    first, second = (trainer.Trainer(build(spec, 3), Cosine(Recipe(), 9), CPU, pretrained=False) for _ in range(2))
    before = first.parameters[0].clone()
    first.step(torch.rand(2, 3, 64, 64), targets_of(2))
    assert not torch.equal(before, first.parameters[0]), "the step was skipped"
    assert 1 < first.scaler.get_scale() < trainer.FIRST_SCALE
    second.restore(first.state(), 1)
    assert second.scaler.get_scale() == first.scaler.get_scale()


def test_mps_sees_few_shapes():
    session = trainer.Trainer(build(architecture("model: yolox-nano"), 3), Cosine(Recipe(), 99), CPU, pretrained=False)
    shapes = set()
    session.device, session._gradients = (
        torch.device("mps"),
        lambda images, targets: shapes.add(targets.boxes.shape) or images,
    )
    for boxes in range(1, 70):
        session.step(torch.zeros(2, 3, 1, 1), targets_of(boxes))
    assert sorted(shape[1] for shape in shapes) == [32, 64, 128]


def test_the_refit_runs_without_tf32(monkeypatch):
    seen, usual = [], torch.backends.cudnn.conv.fp32_precision
    monkeypatch.setattr(
        "nasyolo.models.refit.update_bn", lambda *_: seen.append(torch.backends.cudnn.conv.fp32_precision)
    )
    stock = build(architecture("model: yolox-nano"), 3).state_dict()
    build(architecture("model: yolox-nano\nwidth: 0.5"), 3, stock, examples=lambda: torch.rand(1, 3, 64, 64))
    assert (seen, torch.backends.cudnn.conv.fp32_precision) == (["ieee"] * 2, usual)


def test_simota_in_parts_assigns_as_it_does_at_once(monkeypatch):
    network, targets = build(architecture("model: yolox-nano"), 3), targets_of(40)
    maps = network.maps(torch.rand(2, 3, 64, 96))
    whole = network.loss(maps, targets)
    monkeypatch.setattr("nasyolo.families.yolox.simota.MAX_PAIRS", 600)
    assert network.loss(maps, targets) == whole


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loaded_checkpoint_leaves_its_file_unmapped():
    save_tensors({"step": torch.ones(9)}, Path("resumed.safetensors"))
    tensors = load_tensors(Path("resumed.safetensors"))
    assert tensors["step"].sum() == 9
    assert "resumed.safetensors" not in Path("/proc/self/maps").read_text()


def test_tensorrt_shares_its_logger_and_timings_and_keeps_the_reference(monkeypatch):
    """Against a stand-in for the library."""
    trt = mock.MagicMock()
    builder, engine = trt.Builder(), trt.Runtime().deserialize_cuda_engine()
    builder.create_builder_config().create_timing_cache().serialize.return_value = b"tuned"
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(tensorrt, "torch", mock.MagicMock())
    monkeypatch.setattr(tensorrt, "_logger", functools.cache(tensorrt._logger.__wrapped__))
    monkeypatch.setattr(tensorrt.TensorRt, "graph", lambda *arguments: b"")
    monkeypatch.setattr(torch.Tensor, "cuda", lambda self: self)
    monkeypatch.setattr("nasyolo.latency.meter.DeviceId", mock.MagicMock())
    monkeypatch.setattr("nasyolo.latency.meter.ATTEMPTS", 1)
    monkeypatch.setattr("nasyolo.latency.meter.gflops", lambda *arguments: 1.0)
    monkeypatch.setattr("nasyolo.latency.timing.BURST_SECONDS", 0)
    meter = Meter(tensorrt.TensorRt(torch.device("cuda", 0)), 3, Observer())
    reference, *others = (architecture(f"model: yolox-nano\nimgsz: {side}") for side in (64, 96, 128))
    meter.calibrate([reference])
    for other in others:
        meter.measure([other], reference)
    assert (builder.build_serialized_network.call_count, trt.Logger.call_count) == (3, 1)
    assert builder.create_builder_config().create_timing_cache.call_args.args == (b"tuned",)
    engine.create_execution_context().execute_async_v3.return_value = False
    with pytest.raises(RunError, match="could not run"):
        meter.glance(reference)
