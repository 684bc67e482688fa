import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from datasets import edit
from helpers import write
from safetensors.torch import load_file, save_file

from nasyolo.data import Sample
from nasyolo.data.stress import STRESSES
from nasyolo.models.folder import TrainedModel


@pytest.fixture
def val(nasyolo, model, monkeypatch):
    """Runs `val` without its timing, which takes longer than the scoring."""
    monkeypatch.setattr("nasyolo.commands.val.time_model", lambda model, size: (1.0, "nothing"))
    return lambda *options: json.loads(nasyolo("val", model, "--json", *options).stdout)


def test_val_repeats_the_score_of_training(nasyolo, model):
    trained, again = (
        json.loads((model / "metrics.json").read_text()),
        json.loads(nasyolo("val", model, "--json").stdout),
    )
    assert trained["map"] > 30
    assert (again["map"], again["average_recall"]) == pytest.approx((trained["map"], trained["recall"]), abs=0.05)
    assert again["fps"] == pytest.approx(1000 / again["latency_ms"])
    assert "onnxruntime" in again["timed_on"]
    assert "warmup_epochs: 2.5" in (model / "architecture.yaml").read_text()


def test_its_onnx_file_scores_the_same(nasyolo, model):
    by_onnx = json.loads(nasyolo("val", model / "model.onnx", "--json").stdout)
    assert by_onnx["map"] == pytest.approx(json.loads((model / "metrics.json").read_text())["map"], abs=0.05)
    assert "onnxruntime" in by_onnx["timed_on"]


def test_crowded_images_are_pointed_out(val, nasyolo, model):
    result = nasyolo("val", model / "model.onnx", "--max-det", 1, "--json")
    assert "hold more objects than the 1 detections" in result.stderr
    assert json.loads(result.stdout)["average_recall"] < val()["average_recall"]


def test_classes_are_matched_by_name(val, nasyolo, model, shapes):
    data = shutil.copytree(shapes, Path("swapped"))
    edit(data / "data.yaml", "disc, square, triangle", "triangle, square, disc")
    for file in (data / "labels/val").iterdir():
        write(file, "".join(f"{2 - int(line[0])}{line[1:]}\n" for line in file.read_text().splitlines()))
    assert val("--data", data)["per_class"] == val()["per_class"]
    edit(data / "data.yaml", "disc", "disk")
    assert "Did you mean 'disc'" in nasyolo("val", model, "--data", data, status=2).stderr


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_users_own_held_out_set_is_scored_whole(val, nasyolo, model, shapes, split):
    for kind in ("images", "labels"):
        shutil.copytree(shapes / kind / "val", Path("hard", kind))
    write("hard/data.yaml", f"{split}: images\nnames: [disc, square, triangle]")
    assert val("--data", "hard")["map"] == val()["map"]
    shutil.rmtree("hard/labels")
    assert "no labelled object" in nasyolo("val", model, "--data", "hard", status=2).stderr


def test_a_failed_export_does_not_lose_the_training(nasyolo, shapes, monkeypatch):
    def no_room(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr("nasyolo.models.folder.to_onnx", no_room)
    monkeypatch.setattr("nasyolo.commands.train.claim_cpu", lambda threads: None)
    file = write("a.yaml", "model: yolox-nano\nimgsz: 64\nwidth: 0.25")
    nasyolo("train", file, "--data", shapes, "--weights", "none", "--epochs", 1, "--out", "m", status=1)
    assert TrainedModel.load(Path("m")).classes == ["disc", "square", "triangle"]


def test_a_list_of_images(val, nasyolo, model):
    everything = "\ufeff" + "".join(f"C:\\old\\val\\{number:04}.png\r\n" for number in range(16)) + "\r\n"
    assert val("--images", write("all.txt", everything))["map"] == val()["map"]
    assert val("--images", write("two.txt", "0001\n0002.png\n0001.png"), "--split", "val")["images"] == 2
    assert "line 1: this could be" in nasyolo("val", model, "--images", "two.txt", status=2).stderr
    assert "line 1: the dataset has no" in nasyolo("val", model, "--images", write("x.txt", "x.png"), status=2).stderr
    assert "training split" in nasyolo("val", model, "--images", write("seen.txt", "0040.png")).stderr


def test_stress_scores_synthetic_copies_the_same_each_time(val, nasyolo, model):
    result = val("--stress")
    assert list(result["stress"]) == ["blurred", "occluded", "dark", "rotated"]
    assert 0 < result["stress"]["occluded"]["map"] < result["map"]
    assert val("--stress")["stress"] == result["stress"]
    assert "synthetic" in nasyolo("val", model, "--stress").stdout


def test_what_cannot_be_scored_is_refused(nasyolo, model):
    assert "no test split" in nasyolo("val", model, "--split", "test", status=2).stderr
    assert "not a model folder" in nasyolo("val", ".", status=2).stderr
    copy = shutil.copytree(model, Path("copy"))
    edit(copy / "architecture.yaml", "neck.out.p3", "neck.out.p4")
    assert "do not fit" in nasyolo("val", copy, status=2).stderr
    save_file(load_file(model / "model.safetensors"), copy / "model.safetensors", {"nasyolo_format": "99"})
    assert "format 99" in nasyolo("val", copy, status=2).stderr
    write(copy / "model.safetensors", "cut short")
    assert "damaged" in nasyolo("val", copy, status=2).stderr


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize("name", STRESSES)
def test_a_stress_changes_the_pixels_and_keeps_the_box_on_its_object(name, number):
    rows, columns = np.mgrid[:200, :300] + 0.5
    is_object = ((columns - 250) / 45) ** 2 + ((rows - 30) / 25) ** 2 < 1
    pixels = np.repeat(is_object[..., None], 3, 2).astype(np.uint8) * np.array([255, 0, 0], np.uint8)
    sample = Sample(Path(), 200, 300, np.array([[205, 5, 295, 55]], np.float32), np.array([0]), np.array([False]))
    changed = STRESSES[name].pixels(pixels, sample, number).astype(int)
    assert not np.array_equal(changed, pixels)
    redness = changed[..., 0] - changed[..., 1]
    ys, xs = np.nonzero(redness > np.percentile(redness, 98) / 2)
    extent = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    np.testing.assert_allclose(STRESSES[name].labels(sample, number).boxes[0], extent, atol=3)
