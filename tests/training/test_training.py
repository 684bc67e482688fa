import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALLEST, architecture

from nasyolo.blocks.triplet import Triplet
from nasyolo.data import read_dataset
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.models.build import build
from nasyolo.space import Recipe
from nasyolo.training import length, trainer
from nasyolo.training.job import Job, fit, run_job
from nasyolo.training.schedule import Cosine
from nasyolo.utils import hardware
from nasyolo.utils.errors import InputError, RunError

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
NARROW = "width: 0.25"


def job(shapes, train="{}", epochs=1, seed=0, device="cpu", change=""):
    spec = architecture(f"model: yolo11n\nimgsz: 64x96\ntrain: {train}\n{change}")
    data = TrainingData.decoded(read_dataset(shapes), spec.imgsz, Path("cache"))
    return Job(architecture=spec.with_epochs(epochs), data=data, weights=None, seed=seed, device=torch.device(device))


@pytest.mark.parametrize("device", DEVICES)
def test_sgd_learns_and_is_scored_in_the_original_images(shapes, device):
    """The images are square and larger than the input, so a wrong scale or shift would score near zero."""
    assert run_job(job(shapes, "{optimizer: sgd, batch: 8}", 16, device=device)).metrics["map"] > 30


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model", SMALLEST)
def test_adamw_learns_in_half_precision(shapes, monkeypatch, model, dtype, device):
    """A narrow network must learn four images by heart. Most CPUs emulate bf16, too slowly for anything larger."""
    if (device, dtype) == ("cpu", torch.float16):
        pytest.skip("fp16 is used on GPUs only")
    monkeypatch.setattr(trainer, "training_dtype", lambda device: dtype)
    spec = architecture(
        f"model: {model}\nimgsz: 64\nwidth: 0.25\nhead_width: 0.25\n"
        "attention: {neck.out.p3: triplet, neck.out.p4: cot, neck.out.p5: lka, neck.in.*: se}\n"
        "train: {batch: 4, lr: 0.01, mosaic: 0, scale: 0, translate: 0, fliplr: 0}"
    )
    dataset = read_dataset(shapes)
    images = CachedImages(dataset.splits["train"][:4], spec.imgsz, Path("images.rgb"))
    data = TrainingData(dataset.classes, images, images)
    result = run_job(
        Job(architecture=spec.with_epochs(50), data=data, weights=None, seed=0, device=torch.device(device))
    )
    assert result.metrics["map"] > 20


def test_a_seed_fixes_the_run(shapes):
    first, again, other = (
        torch.nn.utils.parameters_to_vector(
            [p.contiguous() for p in fit(job(shapes, seed=s, change=NARROW)).parameters()]
        )
        for s in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(("batch", "steps"), [(47, 2), (500, 1)])
def test_no_batch_is_left_short(shapes, batch, steps):
    taken = []
    fit(job(shapes, f"{{batch: {batch}}}", change=NARROW), lambda step, loss: taken.append(step))
    assert taken[-1] == steps


def test_triplets_warm_up_shrinks_with_the_run(shapes, monkeypatch):
    warming, forward = [], Triplet.forward
    monkeypatch.setattr(Triplet, "forward", lambda self, x: warming.append(self.warming_up) or forward(self, x))
    fit(job(shapes, "{epochs: 30, batch: 8}", 1, change="attention: {neck.out.p3: {triplet: {warmup_epochs: 15}}}"))
    assert warming == [True] * 3 + [False] * 3


def test_divergence_is_an_error(shapes, monkeypatch):
    def broken(*arguments):
        network = build(*arguments)
        next(network.parameters()).data.fill_(torch.nan)
        return network

    monkeypatch.setattr("nasyolo.training.job.build", broken)
    with pytest.raises(RunError, match="diverged"):
        fit(job(shapes, change=NARROW))


@pytest.mark.parametrize("steps", [40, 40_000])
def test_the_schedule_has_one_shape_at_any_length(steps):
    rates = [Cosine(Recipe(warmup=0.1), steps).rate(step) for step in range(steps)]
    assert np.argmax(rates) / steps == pytest.approx(0.1, abs=0.03)
    assert (rates[steps // 2], rates[-1]) == pytest.approx((0.51, 0.02), abs=0.01)


@pytest.mark.parametrize(("images", "full", "proxy"), [(32, 300, 150), (205, 100, 24), (100_000, 100, 10)])
def test_default_lengths(images, full, proxy):
    assert length.Lengths(images, images).full_epochs(Recipe()) == full
    assert length.Lengths(images, images).proxy_epochs(Recipe()) == proxy


def test_a_gpu_that_torch_cannot_use_is_pointed_out(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    listed = subprocess.CompletedProcess([], 0, "NVIDIA RTX 4090\n")
    monkeypatch.setattr(hardware.subprocess, "run", lambda *arguments, **options: listed)
    with pytest.raises(InputError, match="cannot use this machine's NVIDIA RTX 4090"):
        hardware.choose_device("cuda")


@pytest.mark.parametrize(
    ("name", "major", "dtype"),
    [
        ("A100", 8, "bf16"),
        ("Tesla T4", 7, "fp16"),
        ("GTX 1650", 7, "fp32"),
        ("Quadro T1000", 7, "fp32"),
        ("P100", 6, "fp32"),
    ],
)
def test_half_precision_only_where_it_is_sound(monkeypatch, name, major, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (major, 5))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: name)
    assert hardware.precision_name(hardware.training_dtype(torch.device("cuda"))) == dtype
