import shutil
from pathlib import Path

import pytest
import torch
from datasets import edit
from helpers import architecture, assert_same_output, ultralytics_model, words
from standins import InlineWorkers

from nasyolo.models.build import build_from
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.search.workers import Outcome
from nasyolo.training.job import fit

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se]}"
NAMES = ["triangle", "disc", "square"]


def fine_tuned(names, imgsz=90):
    model = ultralytics_model("yolo11n", len(names))
    model.names = dict(enumerate(names))
    torch.save({"model": model, "train_args": {"imgsz": imgsz}}, "mine.pt")
    return model


@pytest.mark.parametrize(
    "classes", [["disc", "square", "triangle"], ["square", "star", "triangle", "disc"], ["disc", "a", "b"]]
)
def test_each_known_class_keeps_its_output(classes):
    image = torch.rand(1, 3, 64, 96)
    theirs = fine_tuned(NAMES)(image)[0]
    ours = build_from(read_checkpoint(Path("mine.pt")), architecture("model: yolo11n"), classes).eval()(image)
    shared = [name for name in classes if name in NAMES]
    rows = [[*range(4), *(4 + names.index(name) for name in shared)] for names in (classes, NAMES)]
    assert_same_output(ours[:, rows[0]], theirs[:, rows[1]])


@pytest.mark.parametrize(
    ("score", "opening"), [(30, "Nothing was shown to beat mine.pt"), (10, "Trial 1 beat mine.pt")]
)
def test_it_is_scored_unchanged_once_and_the_report_opens_with_it(search, report, monkeypatch, score, opening):
    model, sound = fine_tuned(NAMES), InlineWorkers.outcome
    monkeypatch.setattr(
        InlineWorkers, "outcome", lambda self, job: sound(self, job) if job.steps else Outcome({"map": score}, 1.0)
    )
    for _ in range(2):
        text = words(search("--confirm", 3, space=SPACE, weights="mine.pt").stdout)
    assert text.startswith(f"Your model {opening} ({score}.0 mAP, 2.25 ms)")
    assert "likely trained on them" not in text
    [row], [job] = report()["your_models"], [job for job in InlineWorkers.jobs if not job.steps]
    assert (row["map"], row["architecture"]["imgsz"]) == (score, 96)
    image = torch.rand(1, 3, 96, 96)
    assert_same_output(fit(job).eval()(image), model(image)[0][:, [0, 1, 2, 3, 5, 6, 4]])


def test_an_automatic_split_is_called_a_likely_leak(search, shapes):
    fine_tuned(NAMES)
    data = shutil.copytree(shapes, "unsplit", ignore=shutil.ignore_patterns("val"))
    edit("unsplit/data.yaml", "val: images/val\n", "")
    assert "likely trained on them" in words(search(space=SPACE, weights="mine.pt", data=data).stdout)


def test_weights_for_other_classes_get_no_row(search, report):
    fine_tuned(["a", "b", "c"])
    search(space=SPACE, weights="mine.pt")
    assert not report()["your_models"]
