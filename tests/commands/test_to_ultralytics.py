"""`export --format ultralytics`, checked by stock Ultralytics."""

import json
import pickletools
import shutil
import zipfile
from pathlib import Path

import numpy as np
import peer
import pytest
import torch
from helpers import EVERY_BLOCK, SMALLEST, architecture, as_if_trained, assert_same_output, fine_tuned

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.images import read_rgb
from nasyolo.models.build import build
from nasyolo.models.folder import TrainedModel
from nasyolo.models.ultralytics_pt import save_for_ultralytics


def test_stock_ultralytics_runs_scores_and_exports_it_and_will_not_retrain_it(nasyolo, model, shapes):
    exported = json.loads(nasyolo("export", model, "--format", "ultralytics", "--out", "real.pt", "--json").stdout)
    networks = {"real.pt": TrainedModel.load(model).network}
    for name in SMALLEST:
        pruned = "channels: {backbone.p4: 48, backbone.p2.skip: 0}"
        form = architecture(
            f"model: {name}\nimgsz: 64\nattention: {EVERY_BLOCK}\nrepvgg: {{backbone.*: true}}\n{pruned}"
        )
        networks[f"{name}-changed.pt"] = network = as_if_trained(build(form, 2), torch.rand(4, 3, 96, 160))
        save_for_ultralytics(TrainedModel(form, ["a", "b"], network), Path(f"{name}-changed.pt"))
    dataset = read_dataset(shapes)
    image, data = dataset.splits["val"][0].image, peer.copy_as_yolo(dataset, Path("copy").resolve())
    peer.run_script(Path(__file__).with_name("in_ultralytics.py"), Path.cwd(), data, image, *networks)

    batch = torch.rand(2, 3, 96, 160, generator=torch.Generator().manual_seed(0))
    for file, network in networks.items():
        with zipfile.ZipFile(file) as archive:
            pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
        modules = {
            str(argument).split()[0].split(".")[0]
            for step, argument, _ in pickletools.genops(pickled)
            if step.name == "GLOBAL"
        }
        assert modules <= {"torch", "ultralytics", "collections", "__builtin__"}
        assert json.loads(Path(f"{file}.json").read_text())["features"] == list(network.features(batch)[3].shape)
        read_back = api.load_model(file).run(batch)
        for output in (np.load(f"{file}.npy"), np.load(f"{file}.onnx.npy"), read_back):
            assert_same_output(output, network(batch).detach())
    theirs, ours = json.loads(Path("real.pt.json").read_text()), api.load_model(model)
    [rows] = ours.detect([read_rgb(image)], 0.1)
    assert len(rows) and theirs["names"] == list(ours.classes)
    np.testing.assert_allclose(theirs["boxes"], rows, atol=0.1)
    assert theirs["map"] == pytest.approx(exported["map"], abs=5)  # it pads otherwise, and its mAP is not COCO's
    assert "nasyolo train" in theirs["train"] and api.load_model("real.pt").conf == ours.conf
    assert (
        "is an export" in nasyolo("search", "--weights", "real.pt", "--data", shapes, "--speedup", 2, status=2).stderr
    )


def test_their_own_file_runs_with_the_padding_that_ultralytics_gives_it(nasyolo, shapes):
    from ultralytics.data.augment import LetterBox

    fine_tuned(["disc", "square", "triangle"], 128, from_coco=False)
    model, random = api.load_model("mine.pt"), np.random.default_rng(0)
    for height, width in random.integers(200, 700, (50, 2)):
        pixels = np.zeros((height, width, 3), np.uint8)
        theirs = LetterBox(128, auto=True)(image=pixels).shape[:2]
        assert model.letterbox(pixels).input.shape[1:] == tuple(max(64, side) for side in theirs)


def test_export_takes_their_own_file_and_overwrites_nothing(nasyolo):
    theirs, image = fine_tuned(["a", "b"], 128, from_coco=False), torch.rand(1, 3, 64, 96)
    shutil.copy("mine.pt", "mine.onnx")
    result = json.loads(nasyolo("export", "mine.pt", "--imgsz", "64x96", "--json").stdout)
    assert result["file"] == "mine-2.onnx"
    assert_same_output(api.load_model("mine-2.onnx").run(image), theirs(image)[0].detach())
    assert "is fixed at 64x96 px" in nasyolo("val", "mine-2.onnx", "--imgsz", 128, status=2).stderr


def test_an_end_to_end_model_runs_there_without_nms():
    from ultralytics import YOLO

    form, pixels = (
        architecture("model: yolo26n-e2e\nimgsz: 64\nwidth: 0.5"),
        np.random.default_rng(0).random((64, 64, 3)),
    )
    network, image = as_if_trained(build(form, 1), torch.rand(4, 3, 64, 64)), (255 * pixels).astype(np.uint8)
    save_for_ultralytics(TrainedModel(form, ["a"], network), Path("m.pt"))
    [theirs] = YOLO("m.pt").predict(image[..., ::-1].copy(), conf=0.001, iou=0.1, verbose=False)
    [rows] = api.load_model("m.pt").detect([image], 0.001)
    assert len(rows) > 50
    np.testing.assert_allclose(theirs.boxes.data[:20], rows[:20], atol=0.01)
