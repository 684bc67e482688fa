"""Scores are right on dense scenes, with any order of classes, and in any precision."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import constant_model, ultralytics_model, words, write
from PIL import Image
from standins import InlinePool

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.augment import Batches
from nasyolo.data.cache import TrainingData
from nasyolo.data.mirroring import mirrored_labels
from nasyolo.models.folder import TrainedModel
from nasyolo.space import Size
from nasyolo.training import job
from nasyolo.utils.hardware import on_threads
from nasyolo.utils.parallel import usable_cores


def grid_data(objects, names="[cat]", label=lambda box: 0):
    boxes = [(x, y, x + 2, y + 2) for y in range(0, 64, 2) for x in range(0, 64, 2)][:objects]
    for seed, split in enumerate(("train", "val")):
        write(
            f"set/labels/{split}/a.txt",
            "".join(f"{label(b)} {(b[0] + 1) / 64} {(b[1] + 1) / 64} 0.03125 0.03125\n" for b in boxes),
        )
        Path(f"set/images/{split}").mkdir(parents=True)
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(64, 64), dtype=np.uint8)).save(
            f"set/images/{split}/a.png"
        )
    write("set/data.yaml", f"train: images/train\nval: images/val\nnames: {names}")
    return boxes


@pytest.mark.parametrize(("objects", "cap"), [(100, 100), (101, 202), (480, 960)])
def test_a_perfect_detector_scores_100(nasyolo, monkeypatch, objects, cap):
    monkeypatch.setattr("nasyolo.latency.timing.BURST_SECONDS", 0)
    result = json.loads(nasyolo("val", constant_model("m.onnx", grid_data(objects)), "--data", "set", "--json").stdout)
    assert (result["map"], result["recall"], result["max_det"]) == (100, 100, cap)


def test_a_search_would_score_it_100_too(search, monkeypatch):
    output = torch.from_numpy(
        api.load_model(constant_model("m.onnx", grid_data(480))).run(np.zeros((1, 3, 64, 64), np.float32))
    )
    search("--trials", 1, data="set", space="model: yolox-nano\nimgsz: 64")
    monkeypatch.setattr("nasyolo.families.yolox.network.Yolox.decode", lambda self, maps: output)
    data = TrainingData.decoded(read_dataset(Path("set")), Size(64, 64), Path("cache"))
    trial = replace(InlinePool.jobs[0], data=data, segment=replace(InlinePool.jobs[0].segment, last=0, save=None))
    assert job.run_job(trial).metrics["map"] == 100


def test_class_names_go_by_their_keys():
    stock = ultralytics_model("yolo11n", 3)
    stock.names = {2: "c", 0: "a", 1: "b"}
    torch.save({"model": stock, "train_args": {"imgsz": 64}}, "best.pt")
    assert list(api.load_model("best.pt", "cpu").classes) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["left_hand", "face", "right_hand"], [2, 1, 0]),
        (["TurnLeft", "TurnRight", "turnleft2", "turnright2"], [1, 0, 3, 2]),
        (["L-eye", "R-eye", "Keep Right", "keep left"], [1, 0, 3, 2]),
        (["L", "R", "copyright", "traffic light", "bright", "leftovers"], [0, 1, 2, 3, 4, 5]),
        (["stop", "no left turn"], None),
    ],
)
def test_what_a_class_becomes_in_a_mirror(classes, expected):
    assert mirrored_labels(classes, "fliplr") == expected


@pytest.mark.parametrize(
    ("names", "said"), [("[left arrow, right arrow]", "swapped"), ("[left arrow, stop]", "not flipped")]
)
def test_a_flip_teaches_no_wrong_class(nasyolo, monkeypatch, names, said):
    """The left half of the image holds the first class, and the right half the second."""
    grid_data(32, names, lambda box: int(box[0] >= 32))
    draw, seen = Batches.draw, []
    monkeypatch.setattr(Batches, "draw", lambda self, mixing: seen.append(draw(self, mixing=mixing)) or seen[-1])
    file = write(
        "a.yaml",
        "model: yolo11n\nimgsz: 64\nwidth: 0.25\nlevels: p3-p4\ntrain: {fliplr: 1, mosaic: 0, scale: 0, translate: 0}",
    )
    assert said in nasyolo("train", file, "--data", "set", "--weights", "none", "--epochs", 2).stderr
    assert seen and all(torch.equal(targets.labels, (targets.boxes[..., 0] >= 32).long()) for _, targets in seen)


def test_an_int8_search_scores_and_delivers_the_int8_file(search, nasyolo, report, model, shapes, monkeypatch):
    trained = TrainedModel.load(model)
    search("--precision", "int8", "--study", "s", space=trained.architecture.to_yaml(), budget=9)
    monkeypatch.setattr(job, "fit", lambda *arguments: trained.network)
    data = TrainingData.decoded(read_dataset(shapes), Size(96, 96), Path("cache"))
    monkeypatch.setattr("nasyolo.training.quantisation.STEPS", 5)
    # As in a confirmation, which is a whole training. Like any training, fine-tuning repeats only on as many threads.
    with on_threads(usable_cores()):
        searched = job.run_job(replace(InlinePool.jobs[-1], data=data, segment=None)).metrics["map"]
    monkeypatch.setattr("nasyolo.commands.train.fit_network", lambda *arguments: trained.network)
    metrics = api.train("best", out="m")
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("m/model.onnx").graph.node}
    scores = [json.loads(nasyolo("val", path, "--json").stdout)["map"] for path in ("m", "m/model.onnx")]
    assert [searched, *scores] == pytest.approx([metrics["map"]] * 3, abs=0.01)
    assert 20 < metrics["map"] != pytest.approx(json.loads((model / "metrics.json").read_text())["map"], abs=0.01)


@pytest.mark.parametrize(("scored", "timed"), [("fp32", "int8"), ("int8", "fp32")])
def test_retime_pairs_no_score_with_another_precisions_latency(search, nasyolo, report, scored, timed):
    search("--trials", 1, "--precision", scored)
    assert f"has scores in {scored}" in words(nasyolo("retime", "--precision", timed, status=2).stderr)
    nasyolo("retime")
    assert report()["precision"] == scored
