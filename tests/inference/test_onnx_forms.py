"""ONNX files as Ultralytics exports them. Its own predictions from each file are the oracle."""

import json
from pathlib import Path

import numpy as np
import onnx
import peer
import pytest
import torch
from helpers import constant_model, ultralytics_model
from PIL import Image

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.images import read_rgb
from nasyolo.utils.errors import InputError

FORMS = {
    "half": ("yolov8n.pt", {"quantize": 16}),
    "batch": ("yolov8n.pt", {"batch": 3}),
    "dynamic": ("yolov8n.pt", {"dynamic": True, "imgsz": 128}),
    "nms": ("yolov8n.pt", {"nms": True}),
    "end-to-end": ("yolo26n.pt", {"nms": False}),
}


def save_with_a_few_sure_cells(name, classes):
    """Each cell is sure of one class at most, since Ultralytics' `predict` gives a box only one."""
    model = ultralytics_model(name, len(classes))
    for head in (model.model[-1].cv3, getattr(model.model[-1], "one2one_cv3", [])):
        for level, branch in enumerate(head):
            branch[2].bias.data[:] = -20
            branch[2].bias.data[level] = -20 * (level != 1)
            branch[2].weight.data *= 3
    model.names = dict(enumerate(classes))
    torch.save({"model": model, "train_args": {"task": "detect"}}, f"{name}.pt")


def test_each_form_predicts_what_ultralytics_does_and_can_be_scored_and_compared(nasyolo, shapes):
    dataset = read_dataset(shapes)
    Image.open(dataset.splits["val"][0].image).resize((128, 64)).save(image := Path("wide.png"))
    for name in ("yolov8n", "yolo26n"):
        save_with_a_few_sure_cells(name, dataset.classes)
    peer.run_script(Path(__file__).with_name("export_forms.py"), Path.cwd(), image, json.dumps(FORMS))
    for name in FORMS:
        theirs = np.array(json.loads(Path(f"{name}.json").read_text()))
        found = api.load_model(f"{name}.onnx").detect([read_rgb(image)] * 4, 0.3)
        assert len(theirs) and len(found) == 4
        for rows in found:
            np.testing.assert_allclose(rows, theirs, atol=0.2, err_msg=name)
    assert "NMS inside" in nasyolo("val", "nms.onnx", "--data", shapes).stderr
    assert json.loads(nasyolo("val", "dynamic.onnx", "--data", shapes, "--imgsz", 96, "--json").stdout)["imgsz"] == "96"
    for pair in (("nms", "batch"), ("half", "end-to-end")):
        result = json.loads(nasyolo("compare", *(f"{n}.onnx" for n in pair), "--data", shapes, "--json").stdout)
        assert "with postprocessing" in result["timed_on"] and 0.2 < result["speedup"] < 5


def test_a_file_with_nms_inside_is_not_beaten_by_its_rivals_unsure_boxes(nasyolo, shapes):
    """Both find the same box. Only the one with no NMS can also report a right box at a low score."""
    dataset = read_dataset(shapes)
    sample = next(sample for sample in dataset.splits["val"] if sample.labels[0] == 0)
    size = sample.height, sample.width
    constant_model("raw.onnx", [(0, 0, 2, 2), sample.boxes[0]], size, dataset.classes)
    model = onnx.load("raw.onnx")
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.float32([[[0, 0, 2, 2, 0.9, 0]]])))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.metadata_props.add(key="args", value="{'nms': True}")
    onnx.save(model, "nms.onnx")
    assert json.loads(nasyolo("val", "raw.onnx", "--data", shapes, "--json").stdout)["map"] > 0
    assert json.loads(nasyolo("compare", "nms.onnx", "raw.onnx", "--data", shapes, "--json").stdout)["difference"] == 0


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({}, "lacks `names`, its classes"),
        ({"names": "{0: cat"}, "`names` in its metadata is damaged"),
        ({"names": "{0: 'a', 1: 'b'}"}, r"shape \[1, 5, 1\], which is not that of a detector with 2 classes"),
        ({"names": "{0: 'a'}", "task": "pose"}, "for the task 'pose'"),
    ],
)
def test_the_message_names_what_a_file_lacks(metadata, expected):
    model = onnx.load(file := constant_model("m.onnx", [(0, 0, 9, 9)]))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, file)
    with pytest.raises(InputError, match=expected):
        api.load_model(file)
