"""Tests of `predict` and `export` with a trained model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from helpers import assert_same_output, assert_ultralytics_agrees, ultralytics_model, write
from PIL import Image
from torchvision.ops import box_iou

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.images import read_rgb


@pytest.fixture
def predict(nasyolo, model):
    def run(*arguments, status=0, file=model / "model.onnx"):
        return json.loads(nasyolo("predict", file, *arguments, "--json", status=status).stdout)

    return run


def boxes_of(record):
    return torch.tensor([detection["box"] for detection in record["detections"]]).view(-1, 4)


def test_boxes_are_in_the_original_image_whatever_its_size_and_turn(predict, model, shapes):
    """The photos are three times as large as the training images, and stored on their side."""
    samples, exif, hits = read_dataset(shapes).splits["val"], Image.Exif(), []
    exif[0x0112] = 6
    Path("photos").mkdir()
    for sample in samples:
        large = Image.open(sample.image).resize((3 * sample.width, 3 * sample.height))
        large.rotate(90, expand=True).save(f"photos/{sample.image.stem}.jpg", exif=exif, quality=95)
    for sample, record in zip(samples, predict("photos", file=model)["predictions"], strict=True):
        assert (record["width"], record["height"]) == (3 * sample.width, 3 * sample.height)
        hits += (box_iou(3 * torch.from_numpy(sample.boxes), boxes_of(record)) > 0.5).any(1).tolist()
    assert np.mean(hits) > 0.7
    assert read_rgb(Path("predictions/photos/images/0000.jpg")).shape[0] == 3 * samples[0].height


def test_its_labels_read_back_as_a_dataset(predict, shapes):
    records = predict(shapes / "images/val", "--save", "labels", "--out", "labelled")["predictions"]
    assert [path.name for path in Path("labelled").iterdir()] == ["labels"]
    shutil.copytree(shapes / "images/val", "labelled/images")
    dataset = read_dataset(Path("labelled"), to_train=False)
    for sample, record in zip(dataset.splits["train"], records, strict=True):
        np.testing.assert_allclose(sample.boxes, boxes_of(record), atol=0.01)
        assert [dataset.classes[k] for k in sample.labels] == [detection["name"] for detection in record["detections"]]


def test_a_video_is_drawn_frame_for_frame(predict, shapes):
    still = cv2.resize(cv2.imread(str(shapes / "images/val/0000.png")), (320, 240))
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 12, (320, 240))
    for frame in (still, np.zeros_like(still), still):
        writer.write(frame)
    writer.release()
    first, _, last = records = predict("clip.avi")["predictions"]
    assert [record["frame"] for record in records] == [0, 1, 2]
    assert len(first["detections"]) == len(last["detections"]) > 0
    drawn = cv2.VideoCapture("predictions/clip/images/clip.mp4")
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (3, 12)


def test_no_file_is_lost_to_a_namesake_or_to_a_damaged_one(predict, nasyolo, model, shapes):
    write("in/broken.jpg", "")
    write("in/broken.mp4", "")
    for name in ("a.png", "a.jpg", "a-2.jpg"):
        Image.open(shapes / "images/val/0000.png").save(f"in/{name}")
    assert len(predict("in", status=2)["errors"]) == 2
    assert len(list(Path("predictions/in/images").iterdir())) == 3
    for options, expected in [
        (["."], "never writes"),
        (["in", "--out", shapes / "x"], "never writes"),
        (["in", "--out", "predictions"], "never overwritten"),
    ]:
        assert expected in nasyolo("predict", model / "model.onnx", *options, status=2).stderr
    assert "is damaged" in nasyolo("predict", write("m.onnx", "text"), "in", status=2).stderr


def test_onnx_runs_without_torch(model, shapes):
    code = "import sys; from nasyolo.cli import cli; cli(standalone_mode=False); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "predict", model / "model.onnx", shapes / "images/val"], check=True)


def test_a_stock_pt_gives_ultralytics_output():
    stock, image = ultralytics_model("yolo11n", 80), torch.rand(1, 3, 64, 64)
    torch.save({"model": stock, "train_args": {"imgsz": 64}}, "best.pt")
    loaded = api.load_model("best.pt", "cpu")
    assert (loaded.size, len(loaded.classes)) == ((64, 64), 80)
    assert_same_output(loaded.run(image.numpy()), stock(image)[0].detach())


@pytest.mark.parametrize(
    ("options", "name", "points"),
    [
        ("--dynamic-batch", "model-dynamic.onnx", 0.2),
        ("--precision fp16", "model-fp16.onnx", 1),
        ("--format openvino", "model_openvino_model", 0.2),
        ("--format torch", "model.pt2", 0.2),
    ],
)
def test_an_export_keeps_the_score(nasyolo, model, shapes, monkeypatch, options, name, points):
    monkeypatch.setattr("nasyolo.latency.timing.BURST_SECONDS", 0)
    copy = shutil.copytree(model, Path("m"))
    result = json.loads(nasyolo("export", copy, *options.split(), "--json").stdout)
    assert Path(result["file"]) == copy / name
    assert result["latency_ms"] > 0
    assert result["map"] == pytest.approx(json.loads((copy / "metrics.json").read_text())["map"], abs=points)
    if name.endswith(".onnx"):
        onnx.checker.check_model(result["file"])
    if "dynamic" in name:
        images, loaded = np.random.default_rng(0).random((3, 3, 96, 96), np.float32), api.load_model(result["file"])
        assert_same_output(loaded.run(images)[2:], loaded.run(images[2:]))
        oblong = Image.open(shapes / "images/val/0000.png").resize((240, 180))
        oblong.save("oblong.png")
        for file in (name, "model.onnx"):
            assert_ultralytics_agrees(copy / file, [Path("oblong.png")])
    if "fp16" in name:
        assert (copy / name).stat().st_size < 0.6 * (copy / "model.onnx").stat().st_size


def test_an_export_that_differs_is_not_kept(nasyolo, model, monkeypatch):
    monkeypatch.setattr("nasyolo.inference.onnx_file.OnnxFile.__call__", lambda *_: np.zeros((1, 7, 189), np.float32))
    assert "was not kept" in nasyolo("export", model, "--out", "out/m.onnx", status=1).stderr
    assert not list(Path("out").iterdir())
