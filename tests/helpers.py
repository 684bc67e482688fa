import sys
from pathlib import Path

import numpy as np
import onnx
import torch

from nasyolo.blocks import BLOCKS
from nasyolo.data.images import read_rgb
from nasyolo.families import FAMILIES
from nasyolo.families.yolo11 import upstream  # noqa: F401  (imports Ultralytics offline, before anything else can)
from nasyolo.inference.model import load_model
from nasyolo.space import parse_space
from nasyolo.utils.files import quoted

ROOT = Path(__file__).parents[1]
# A latency command for tests of real processes that are not about latency, where timing would take most of the time.
FIXED_LATENCY = quoted(sys.executable, "-S", "-c", "print(1)")
SMALLEST = [next(iter(family)) for family in FAMILIES]
_SITES = [
    f"{part}.p{n}"
    for part in ("neck.in", "neck.fuse", "neck.out", "backbone", "head.in", "head.cls", "head.reg", "inside.backbone")
    for n in (3, 4, 5)
]
EVERY_BLOCK = dict(zip(_SITES[: len(BLOCKS)], BLOCKS, strict=True))


def architecture(text):
    return parse_space(text).first()


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@torch.no_grad()
def as_if_trained(network, images, forward=None):
    """Change every weight and give BatchNorm real statistics, so that every layer affects the output."""
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn_like(parameter), alpha=0.1 if parameter.ndim == 1 else 0.01)
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    (forward or network.train())(images)
    for norm in norms:
        norm.running_var += 0.1
    return network.eval()


def ultralytics_model(name, classes, channels=3):
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(f"{name.removesuffix('-e2e')}.yaml", channels, classes, verbose=False)
    model.end2end = name.endswith("-e2e")
    return as_if_trained(model, torch.rand(2, channels, 64, 96))


def fine_tuned(names, imgsz=90, from_coco=True):
    """Made as Ultralytics' trainer makes it from COCO weights, which keeps their wider class branches."""
    model = ultralytics_model("yolo11n", len(names))
    model.names = dict(enumerate(names))
    if from_coco:
        model.load(ultralytics_model("yolo11n", 80), verbose=False)
        as_if_trained(model, torch.rand(2, 3, 64, 96))
    torch.save({"model": model, "train_args": {"imgsz": imgsz}}, "mine.pt")
    return model


def assert_same_output(actual, expected):
    actual, expected = torch.as_tensor(actual), torch.as_tensor(expected)
    torch.testing.assert_close(actual[:, :4], expected[:, :4], atol=0.05, rtol=1e-3)
    torch.testing.assert_close(actual[:, 4:], expected[:, 4:], atol=1e-4, rtol=1e-2)


def assert_ultralytics_agrees(file, images):
    """Check that stock Ultralytics finds the same boxes and class names in our ONNX file as we do."""
    from ultralytics import YOLO

    model, peer = load_model(file), YOLO(str(file))
    for image in images:
        [result] = peer.predict(str(image), conf=0.3, iou=0.7, verbose=False)
        [rows] = model.detect([read_rgb(image)], 0.3)
        assert list(result.names.values()) == list(model.classes)
        assert len(rows)
        torch.testing.assert_close(result.boxes.data, torch.from_numpy(rows), atol=0.05, rtol=0)


def words(text):
    """Return the text without the line breaks and padding that the terminal's width added."""
    return " ".join(text.split())


def constant_model(file, boxes, size=(64, 64), names=("cat",), **metadata):
    """Write an ONNX detector that always finds these boxes, of the first class. They are corners in its input."""
    corners = np.array(boxes, np.float32).reshape(-1, 4)
    output = np.zeros((1, 4 + len(names), len(corners)), np.float32)
    output[0, :4] = np.hstack(((corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2])).T
    output[0, 4] = np.linspace(0.9, 0.5, len(corners))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Constant", [], ["output0"], value=onnx.numpy_helper.from_array(output))],
        "constant",
        [onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, (1, 3, *size))],
        [onnx.helper.make_tensor_value_info("output0", onnx.TensorProto.FLOAT, output.shape)],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(names))), "imgsz": str(list(size))} | metadata)
    onnx.save(model, file)
    return Path(file)
