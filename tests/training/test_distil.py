import json
from pathlib import Path

import pytest
import torch
from helpers import ultralytics_model, words, write

from nasyolo.data.demo import write_shapes
from nasyolo.models.folder import TrainedModel
from nasyolo.training import distil
from nasyolo.training.distil import with_distillation

STUDENT = "model: yolo11n\nimgsz: 64\nrect: true\nlevels: p2-p4\nwidth: 0.25\nhead_width: 0.25\n"


def added(student, teacher):
    return (
        with_distillation(torch.tensor(1.0), {3: student}, {3: teacher, 4: teacher[..., ::2, ::2] * 0}) - 1
    ) / distil.GAIN


def test_a_student_that_holds_the_teachers_features_in_any_basis_has_nothing_to_learn():
    teacher = torch.randn(8, 6, 16, 16)
    mixed = torch.einsum("bchw,dc->bdhw", teacher, torch.randn(12, 6)) + 5
    assert added(mixed, teacher) < 0.01
    assert added(teacher[:, :3], teacher) == pytest.approx(0.5, abs=0.02)
    assert added(torch.randn_like(teacher), teacher) == pytest.approx(1, abs=0.02)


def test_its_gradient_leads_there():
    teacher, student = torch.randn(4, 4, 8, 8), torch.randn(4, 4, 8, 8, requires_grad=True)
    optimizer = torch.optim.Adam([student], 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        added(student, teacher).backward()
        optimizer.step()
    assert added(student, teacher) < 0.05


def test_each_kind_of_teacher_changes_the_training_and_leaves_no_trace_in_the_network(nasyolo, monkeypatch):
    monkeypatch.setattr("nasyolo.training.job.EXAMPLE_PIXELS", 0)  # refit the weights on few images
    write_shapes(shapes := Path("shapes"), {"train": 8, "val": 2})
    torch.save({"model": ultralytics_model("yolo11n", 80), "train_args": {"imgsz": 96}}, "coco.pt")
    states = {}
    for out, teacher in {"plain": "none", "a": "parent", "b": "plain", "c": "coco.pt"}.items():
        options = "--data", shapes, "--weights", "coco.pt", "--epochs", 1, "--batch", 4, "--device", "cpu", "--json"
        result = nasyolo("train", write("student.yaml", STUDENT), *options, "--out", out, "--teacher", teacher)
        metrics = json.loads(result.stdout)
        assert bool(metrics["teacher"]) == (teacher != "none")
        assert f"{metrics['weights_loaded']:.0%} of the parameters come from coco.pt" in words(result.stderr)
        states[out] = TrainedModel.load(Path(out)).network.state_dict()
    assert len({state["stem.conv.weight"].numpy().tobytes() for state in states.values()}) == 4


def test_a_missing_teacher_is_refused_before_any_training(nasyolo, shapes):
    options = "--data", shapes, "--weights", "none", "--teacher", "parnet"
    assert "It takes parent, a model folder" in nasyolo("train", write("a.yaml", STUDENT), *options, status=2).stderr
    assert not Path("models").exists()
