"""Checkpoints as users have them. Ultralytics makes each, and its output is the oracle."""

import copy
from pathlib import Path

import cv2
import dill
import pytest
import torch
from helpers import architecture, assert_same_output, ultralytics_model

from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.folder import TrainedModel
from nasyolo.models.pretrained import build_from
from nasyolo.models.weights import models_held, resolve_weights
from nasyolo.space import Size
from nasyolo.utils.errors import InputError

FILE = Path("mine.pt")


def loaded(content):
    torch.save(content, FILE)
    return TrainedModel.load_any(FILE, Size(64, 64))


@pytest.mark.parametrize("name", ["yolo11n", "yolov8n", "yolo26n", "yolo26n-e2e"])
@torch.no_grad()
def test_a_fused_half_precision_average_runs_as_before_and_trains_from_there(name):
    theirs, images = ultralytics_model(name, 2).half().float(), torch.rand(8, 3, 64, 64)
    before = loaded({"model": theirs, "train_args": {"nms": False if theirs.end2end else None}})
    fused = copy.deepcopy(theirs).fuse(verbose=False)
    after = loaded({"model": None, "ema": fused})
    assert before.architecture.model == after.architecture.model == name
    assert_same_output(after.network(images), expected := before.network(images))
    training = build_from(read_checkpoint(FILE), architecture(f"model: {name}"), after.classes, lambda: images).train()
    assert_same_output(training(images), expected)
    assert training.loaded_share == 1
    torch.testing.assert_close(loaded({"ema": fused.half()}).network(images)[:, 4:], expected[:, 4:], atol=0.01, rtol=0)


@torch.no_grad()
def test_a_grey_model_sees_colour_as_opencv_converts_it():
    theirs, pixels = ultralytics_model("yolov8n", 2, channels=1), torch.rand(64, 64, 3)
    grey = torch.from_numpy(cv2.cvtColor(pixels.numpy(), cv2.COLOR_RGB2GRAY))
    assert_same_output(loaded({"model": theirs}).network(pixels.permute(2, 0, 1)[None]), theirs(grey[None, None])[0])


def test_one_yolo26_file_serves_both_of_its_heads():
    torch.save({"model": ultralytics_model("yolo26n", 2)}, FILE)
    assert models_held([str(FILE)]) == ["yolo26n"]
    assert models_held([str(FILE)], ["yolo26n-e2e"]) == ["yolo26n-e2e"]
    assert list(resolve_weights([str(FILE)], ["yolo26n-e2e", "yolo26n"])) == ["yolo26n", "yolo26n-e2e"]


class Wrapper(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.net = model


class GatedPool(torch.nn.Module):
    """It has the tensors of the layer that it replaces."""

    def __init__(self, stock):
        super().__init__()
        self.cv1, self.cv2 = stock.cv1, stock.cv2


def with_custom_layer():
    model = ultralytics_model("yolov8n", 2)
    model.model[9] = GatedPool(model.model[9])
    return model


def of_class(name, config):
    from ultralytics.nn import tasks

    return getattr(tasks, name)(config, verbose=False)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: of_class("SegmentationModel", "yolo26n-seg.yaml"), "is a segmentation model"),
        (lambda: of_class("PoseModel", "yolov8n-pose.yaml"), "is a pose model"),
        (lambda: of_class("ClassificationModel", "yolo11n-cls.yaml"), "is a classification model"),
        (lambda: of_class("DetectionModel", "yolo12n.yaml"), "holds YOLO12"),
        (lambda: of_class("DetectionModel", "yolov8n-p2.yaml"), "its layers or their widths are others"),
        (lambda: ultralytics_model("yolov8n", 2, channels=4), "images of 4 channels"),
        (with_custom_layer, r"custom module test_checkpoints\.GatedPool at model\.9"),
        (lambda: Wrapper(ultralytics_model("yolov8n", 2)), r"wrapper class test_checkpoints\.Wrapper"),
    ],
)
def test_the_message_says_what_another_file_holds(make, expected):
    with pytest.raises(InputError, match=expected):
        loaded({"model": make()})


def test_a_dill_pickle_is_named():
    torch.save({"model": ultralytics_model("yolov8n", 2), "hook": lambda: 0}, FILE, pickle_module=dill)
    with pytest.raises(InputError, match="saved with dill"):
        read_checkpoint(FILE)
