"""Every path from an image to boxes uses the postprocessing of the model's family."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import architecture, constant_model, words, write
from PIL import Image

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.families import MODELS
from nasyolo.latency import TypicalImage
from nasyolo.latency.deployment import around_ms
from nasyolo.training import TrainingOptions
from nasyolo.training.job import Job, run_job
from nasyolo.utils.hardware import CPU

TINY = "model: yolo11n\nimgsz: 64\nwidth: 0.25\nlevels: p3-p4"
CALLS = []


def find_the_object(output, min_score, max_detections):
    """Return the box that every image of `data` has, in the pixels of the 64×64 input."""
    CALLS.append(output.shape)
    return np.float32([[8, 24, 24, 40, 0.9, 0]])


@pytest.fixture
def family(monkeypatch):
    monkeypatch.setitem(MODELS, "yolo11n", replace(MODELS["yolo11n"], postprocess=f"{__name__}:find_the_object"))
    CALLS.clear()


@pytest.fixture
def data():
    """The images are 128×64, so they are halved and padded. The object is at 16, 16, 48, 48."""
    random = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        Path(f"set/images/{split}").mkdir(parents=True)
        for name in ("a", "b"):
            Image.fromarray(random.integers(256, size=(64, 128), dtype=np.uint8)).save(
                f"set/images/{split}/{split}{name}.png"
            )
            write(f"set/labels/{split}/{split}{name}.txt", "0 0.25 0.5 0.25 0.5")
    write("set/data.yaml", "train: images/train\nval: images/val\ntest: images/test\nnames: [cat]")
    return Path("set")


def test_train_val_export_and_predict_use_it(nasyolo, family, data, monkeypatch):
    """The network is untrained, so with NMS it would find nothing."""
    monkeypatch.setattr("nasyolo.latency.timing.BURST_SECONDS", 0)

    def run(*arguments):
        return json.loads(nasyolo(*arguments, "--json").stdout)

    metrics = run("train", write("a.yaml", TINY), "--data", data, "--weights", "none", "--epochs", 1, "--out", "m")
    assert (metrics["map"], metrics["test"]["map"]) == pytest.approx((100, 100))
    assert run("export", "m", "--format", "openvino")["map"] == pytest.approx(100)
    for model in ("m", "m/model.onnx", "m/model_openvino_model"):
        assert run("val", model)["map"] == pytest.approx(100)
        [record] = run("predict", model, data / "images/val/vala.png")["predictions"]
        assert [detection["box"] for detection in record["detections"]] == [[16, 16, 48, 48]]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_trial_is_scored_with_it(family, data, precision):
    spec = architecture(TINY).with_epochs(1)
    images = TrainingData.decoded(read_dataset(data), spec.imgsz, Path("cache"))
    job = Job(architecture=spec, data=images, weights=None, seed=0, device=CPU, precision=precision)
    assert run_job(job).metrics["map"] == pytest.approx(100)


def test_the_time_around_the_network_includes_it(family):
    assert around_ms(architecture(TINY), 3, TypicalImage(128, 2, 1)) > 0
    assert set(CALLS) == {(4 + 3, 8 * 8 + 4 * 4)}


def test_a_file_that_names_no_model_gets_nms(family):
    model = api.load_model(constant_model("m.onnx", [(0, 0, 30, 30), (1, 0, 31, 30), (40, 40, 60, 60)]))
    [rows] = model.detect([np.zeros((64, 64, 3), np.uint8)])
    assert rows[:, :4].tolist() == [[0, 0, 30, 30], [40, 40, 60, 60]]


def test_a_file_of_an_unknown_model_is_refused(nasyolo, data):
    file = constant_model("m.onnx", [(0, 0, 30, 30)], nasyolo_model="future-s")
    assert "future-s, which this nasyolo does not know" in words(nasyolo("val", file, "--data", data, status=2).stderr)


@pytest.mark.parametrize(("models", "included"), [("[yolo11n, yolo26n-e2e]", True), ("[yolo11n, yolo26n]", False)])
def test_latencies_include_it_where_models_differ_in_it(shapes, monkeypatch, models, included):
    clock = [0.0]

    def slow_nms(*arguments):
        clock[0] += 0.5

    monkeypatch.setattr("nasyolo.families.postprocess.non_max_suppression", slow_nms)
    monkeypatch.setattr(
        "nasyolo.latency.runtimes.cpu.OnnxRuntime.load", lambda *_: lambda: clock.append(clock.pop() + 1)
    )
    monkeypatch.setattr("nasyolo.latency.runtimes.cpu.OnnxRuntime.clock", lambda self: clock[0])
    training = TrainingOptions(data=shapes, weights=["none"], device="cpu")
    study = api.search(write("s.yaml", f"model: {models}\nimgsz: 64"), 9000, training=training, dry_run=True)
    assert sorted(cost.latency_ms for _, cost in study.baseline_costs) == pytest.approx([1000, 1000 + 500 * included])
    assert study.settings.timed_on.endswith("with postprocessing") == included
