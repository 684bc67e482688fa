import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from datasets import edit
from helpers import architecture, assert_same_output, fine_tuned, words, write
from standins import InlinePool

from nasyolo import api
from nasyolo.blocks.layers import folded
from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.models.build import build
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.counts import parameters
from nasyolo.models.folder import TrainedModel
from nasyolo.models.pretrained import build_from
from nasyolo.search.rungs import Rungs
from nasyolo.training import TrainingOptions
from nasyolo.training.job import Job, JobResult, _teacher, fit
from nasyolo.utils.hardware import CPU

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se]}"
NAMES = ["triangle", "disc", "square"]


@pytest.mark.parametrize(
    "classes", [["disc", "square", "triangle"], ["square", "star", "triangle", "disc"], ["disc", "a", "b"]]
)
def test_each_known_class_keeps_its_output(classes):
    image = torch.rand(1, 3, 64, 96)
    theirs = fine_tuned(NAMES, from_coco="a" not in classes)(image)[0]
    ours = build_from(read_checkpoint(Path("mine.pt")), architecture("model: yolo11n"), classes).eval()(image)
    shared = [name for name in classes if name in NAMES]
    rows = [[*range(4), *(4 + names.index(name) for name in shared)] for names in (classes, NAMES)]
    assert_same_output(ours[:, rows[0]], theirs[:, rows[1]])


@pytest.mark.parametrize(("score", "opening"), [(30, "Keep your model"), (10, "Better")])
def test_it_is_scored_unchanged_once_and_the_report_opens_with_it(search, report, monkeypatch, score, opening):
    model, sound = fine_tuned(NAMES), InlinePool.outcome
    monkeypatch.setattr(
        InlinePool,
        "outcome",
        lambda self, job: sound(self, job) if job.steps else JobResult({"map": score - 5 * (not job.rect)}, 1.0),
    )
    for _ in range(2):
        text = words(search("--confirm", 3, space=SPACE, weights="mine.pt").stdout)
    assert text.startswith(f"{opening}: trial 1 is ") and f"Your model mine.pt: {score}.0 mAP, 2.25 ms" in text
    assert "likely trained on them" not in text and ("Next: nasyolo train" in text) == (opening == "Better")
    [row, _], [job, _] = report()["your_models"], [job for job in InlinePool.jobs if not job.steps]
    assert (row["map"], row["architecture"]["imgsz"]) == (score, 96)
    image = torch.rand(1, 3, 96, 96)
    assert_same_output(fit(job).eval()(image), model(image)[0][:, [0, 1, 2, 3, 5, 6, 4]])


def test_its_head_lasts_through_segments_timing_and_the_model_folder(shapes):
    theirs, spec, image = fine_tuned(NAMES), architecture("model: yolo11n\nimgsz: 64"), torch.rand(1, 3, 64, 64)
    data = TrainingData.decoded(read_dataset(shapes), spec.imgsz, Path("cache"))
    job = Job(architecture=spec.with_epochs(2), data=data, weights=Path("mine.pt"), seed=0, device=torch.device("cpu"))
    rungs, shape, parent, checkpoint = Rungs(), (spec.recipe, job.steps), Path("parent"), Path("own")
    for segment in (
        rungs.parent(*shape, parent),
        rungs.screening(*shape, parent, checkpoint),
        rungs.promotion(*shape, parent, checkpoint),
    ):
        network = fit(replace(job, segment=segment))
        assert parameters(network) == parameters(theirs) > parameters(build(spec, 3))
    TrainedModel(spec, data.classes, network).save(Path("model"), demo=False)
    assert_same_output(TrainedModel.load(Path("model")).network(image), network(image))
    training = TrainingOptions(data=shapes, weights=["mine.pt"], device="cpu")
    planned = api.search(write("s.yaml", SPACE), 5000, training=training, dry_run=True)
    assert planned.baseline_costs[0][1].params == parameters(folded(network))


def test_an_automatic_split_is_called_a_likely_leak(search, shapes):
    fine_tuned(NAMES)
    data = shutil.copytree(shapes, "unsplit", ignore=shutil.ignore_patterns("val"))
    edit("unsplit/data.yaml", "val: images/val\n", "")
    assert "likely trained on them" in words(search(space=SPACE, weights="mine.pt", data=data).stdout)


@pytest.mark.parametrize(
    ("names", "activation", "reason"),
    [(["a", "square", "triangle"], torch.nn.SiLU, "has no class 'disc'"), (NAMES, torch.nn.ReLU, "uses ReLU")],
)
def test_weights_that_cannot_run_unchanged_get_no_row(search, report, names, activation, reason):
    model = fine_tuned(names)
    model.model[0].act = activation()
    torch.save({"model": model}, "mine.pt")
    assert reason in search(space=SPACE, weights="mine.pt").stderr
    assert not report()["your_models"]


@pytest.mark.parametrize(
    ("names", "imgsz", "change", "distils", "teaches"),
    [
        (NAMES, 64, "channels: {backbone.p3: 32}", None, True),
        (NAMES, 64, "channels: {backbone.p3: 32}", False, False),
        (NAMES, 64, "", None, False),
        (NAMES, 64, "", True, True),
        (NAMES, 64, "levels: p3-p4\nchannels: {backbone.p3: 32}", True, False),
        (NAMES, 640, "channels: {backbone.p3: 32}", True, False),
        (["disc", "square", "star"], 64, "channels: {backbone.p3: 32}", True, False),
    ],
)
def test_it_teaches_its_pruned_self_only_at_its_own_task(shapes, names, imgsz, change, distils, teaches):
    theirs, spec = fine_tuned(names, imgsz, from_coco=False), architecture(f"model: yolo11n\nimgsz: 64\n{change}")
    data = TrainingData.decoded(read_dataset(shapes), spec.imgsz, Path("cache"))
    job = Job(architecture=spec, data=data, weights=Path("mine.pt"), seed=0, device=CPU, distils=distils)
    teacher = _teacher(job)
    assert bool(teacher) == teaches
    if teaches:
        image, rows = torch.rand(1, 3, 64, 64), [*range(4), *(4 + names.index(name) for name in data.classes)]
        assert_same_output(teacher.network.decode(teacher(image)), theirs(image)[0][:, rows])


def test_train_names_it_as_the_teacher_and_learns_otherwise_without_it(nasyolo, shapes):
    fine_tuned(NAMES, 64, from_coco=False)
    file = write("a.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.25\nchannels: {backbone.p3: 16}")
    options = "--data", shapes, "--weights", "mine.pt", "--epochs", 1, "--device", "cpu", "--json"
    runs = [json.loads(nasyolo("train", file, *options, *more).stdout) for more in ([], ["--teacher", "none"])]
    assert [run["teacher"] for run in runs] == ["mine.pt", None]
    assert not torch.equal(*(TrainedModel.load(Path(run["folder"])).network.stem.conv.weight for run in runs))
    comparison = runs[0]["comparison"]
    assert (comparison["a"]["model"], comparison["b"]["map"]) == ("mine.pt", pytest.approx(runs[0]["map"], abs=0.1))


@pytest.mark.parametrize("tables", [True, False])
def test_stock_has_the_teacher_that_its_pruned_rivals_have(search, nasyolo, tables):
    fine_tuned(NAMES, 64, from_coco=False)
    search("--confirm", 2, space=SPACE + "\nchannels: [none, {backbone.p3: 32}]" * tables, weights="mine.pt")
    stock = [job for job in InlinePool.jobs if job.architecture.is_stock and job.steps]
    assert {bool(_teacher(job)) for job in (stock[0], stock[-1])} == {tables}
    delivered = json.loads(nasyolo("train", 0, "--epochs", 1, "--json").stdout)
    assert delivered["teacher"] == ("mine.pt" if tables else None)
