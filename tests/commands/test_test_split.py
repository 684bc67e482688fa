import json
import shutil
from pathlib import Path

import pytest
import torch
from datasets import edit
from helpers import write

from nasyolo.data.demo import write_shapes


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr("nasyolo.commands.train.usable_cores", torch.get_num_threads)
    write_shapes(Path("data"), {"train": 32, "val": 4, "test": 6})
    write("a.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.5\nlevels: p3-p4\ntrain: {batch: 8}")
    return Path("data")


def test_a_search_opens_no_test_image(search, report, data):
    search("--trials", 2, data=data)
    for image in (data / "images/test").iterdir():
        image.write_text("no image")
    assert "resuming" in search("--trials", 3, data=data).stderr


def test_train_scores_it_as_val_does(nasyolo, data):
    text = nasyolo("train", "a.yaml", "--data", data, "--weights", "none", "--epochs", 10, "--out", "m").stdout
    metrics = json.loads(Path("m/metrics.json").read_text())
    again = json.loads(nasyolo("val", "m", "--split", "test", "--json").stdout)
    assert metrics["map"] != metrics["test"]["map"] == pytest.approx(again["map"], abs=0.01)
    assert again["map"] > 1
    assert f"mAP {again['map']:.1f}" in text
    assert (metrics["images"], metrics["test"]["images"]) == (4, 6)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda: shutil.rmtree("data/labels/test"), "no labelled object"),
        (lambda: edit("data/data.yaml", "images/test", "images/val"), "also in training or validation"),
        (lambda: write("data/images/test/0000.png", "no image"), "0000.png"),
    ],
)
def test_a_test_split_that_cannot_be_used_costs_no_model(nasyolo, data, spoil, reason):
    spoil()
    result = nasyolo("train", "a.yaml", "--data", data, "--weights", "none", "--epochs", 1, "--json")
    assert json.loads(result.stdout)["test"] is None
    assert reason in result.stderr
