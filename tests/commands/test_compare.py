import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import constant_model, words
from safetensors.torch import load_file

from nasyolo import api
from nasyolo.models.folder import TrainedModel
from nasyolo.utils.files import quoted


def test_a_model_against_its_own_export_differs_by_nothing(nasyolo, model):
    result = json.loads(nasyolo("compare", model, model / "model.onnx", "--json", "--device", "cpu").stdout)
    assert [result["difference"], *result["difference_interval"]] == pytest.approx([0, 0, 0], abs=1e-6)
    assert (result["verdict"], result["split"], result["images"]) == ("no_worse", "val", 16)
    assert result["a"]["map"] == pytest.approx(json.loads((model / "metrics.json").read_text())["map"], abs=0.1)
    assert result["a"]["size_mb"] == result["b"]["size_mb"] == (model / "model.onnx").stat().st_size / 1e6


def test_a_loss_in_one_class_is_found_whatever_the_order_of_classes(nasyolo, model, shapes):
    trained = TrainedModel.load(model)
    for predictor in trained.network.cls_preds.values():
        predictor.bias.data[0] = -100
        predictor.weight.data, predictor.bias.data = predictor.weight.flip(0), predictor.bias.flip(0)
    TrainedModel(trained.architecture, trained.classes[::-1], trained.network).export(Path("<b>.onnx"))
    command = quoted(sys.executable, "-S", "-c", "import os; print(1 + os.path.exists('x')); open('x', 'w')")
    result = api.compare(model, "<b>.onnx", html="page.html", device="cpu", timing=api.TimingOptions(command=command))
    lost, *others = (result["per_class"][name] for name in trained.classes)
    assert lost["b"] == 0 and [row["difference"] for row in others] == pytest.approx([0, 0], abs=0.5)
    assert result["difference"] == pytest.approx(-lost["a"] / 3, abs=0.5) and result["difference_interval"][1] < -1
    assert (result["verdict"], result["speedup"]) == ("worse", 0.5)
    page = Path("page.html").read_text()
    assert page.count("data:image/jpeg") == 24 and "<b>.onnx" not in page and "&lt;b&gt;.onnx" in page
    assert "never overwritten" in nasyolo("compare", model, model, "--html", "page.html", status=2).stderr


def test_frames_of_one_video_give_no_interval(nasyolo, model, shapes):
    shutil.copytree(shapes, "video")
    for folder in ("images", "labels"):
        for number, file in enumerate(sorted(Path("video", folder, "val").iterdir())):
            file.rename(file.with_stem(f"clip_frame_{number}"))
    text = words(nasyolo("compare", model / "model.onnx", model / "model.onnx", "--data", "video").stdout)
    assert "Unclear" in text and "all images share one photo or video" in text


def test_models_with_different_classes_are_refused(nasyolo, model):
    message = nasyolo("compare", model / "model.onnx", constant_model("cat.onnx", []), status=2).stderr
    assert "different classes" in message and "has no 'cat'" in message


def test_train_chooses_the_threshold_that_val_and_predict_then_use(nasyolo, model, shapes):
    chosen = json.loads((model / "metrics.json").read_text())["threshold"]
    scored = json.loads(nasyolo("val", model, "--json", "--curves", "curves.png").stdout)
    assert {name: scored[name] for name in chosen} == chosen and Path("curves.png").stat().st_size > 10_000
    assert json.loads(nasyolo("val", model, "--split", "train", "--json").stdout)["conf"] == chosen["conf"]
    found = json.loads(nasyolo("predict", model / "model.onnx", shapes / "images/val", "--json").stdout)
    assert (found["conf"], found["conf_from"]) == (chosen["conf"], "model")
    assert sum(found["counts"].values()) == sum(sum(row[:-1]) for row in chosen["confusion"])
    assert "best F1" in words(nasyolo("predict", model / "model.onnx", shapes / "images/val").stdout)


def test_train_scores_as_it_goes_and_that_changes_nothing(nasyolo, shapes, monkeypatch):
    Path("a.yaml").write_text("model: yolo11n\nimgsz: 64\nwidth: 0.25\nchannels: {backbone.p3: 16}")
    command = "train", "a.yaml", "--data", shapes, "--weights", "none", "--epochs", 3, "--device", "cpu", "--out"
    nasyolo(*command, "quiet")
    monkeypatch.setattr("nasyolo.training.job.Job.scoring_period", 1)
    assert "epoch 2/3: " in nasyolo(*command, "scored").stderr
    torch.testing.assert_close(
        *(load_file(f"{name}/model.safetensors") for name in ("quiet", "scored")), rtol=0, atol=0
    )
    header, *rows = (line.split(",") for line in Path("scored/history.csv").read_text().splitlines())
    assert header == ["epoch", "step", "loss", "map"] and [row[:2] for row in rows] == [
        ["1", "3"],
        ["2", "6"],
        ["3", "9"],
    ]
    assert all(float(row[2]) > 0 <= float(row[3]) for row in rows)
