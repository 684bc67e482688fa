"""Stops, full disks, failing candidates and files that change. benchmarks/kills.py does the same with real signals."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers import architecture, ultralytics_model, words, write
from safetensors.torch import save_file
from standins import InlinePool

from nasyolo.executors import Failure
from nasyolo.latency import Cost
from nasyolo.search.failures import Failures
from nasyolo.search.task import Task
from nasyolo.study import storage
from nasyolo.study.records import Run
from nasyolo.training.trainer import Trainer
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import locked


def after(monkeypatch, owner, method, calls, action):
    """Does the action once, just before the method's next call after so many."""
    sound, seen = getattr(owner, method), []

    def counted(*arguments, **options):
        seen.append(None)
        if len(seen) == calls + 1:
            action()
        return sound(*arguments, **options)

    monkeypatch.setattr(owner, method, counted)
    return seen


def interrupt():
    raise KeyboardInterrupt


def test_a_search_whose_candidates_all_fail_alike_stops_early(search, monkeypatch):
    sound = InlinePool.outcome

    def outcome(self, job):
        return sound(self, job) if job.architecture.is_stock else Failure(f"diverged by step {len(self.jobs)}")

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    assert "all failed alike: diverged by step" in search("--trials", 60, status=1).stderr
    assert len(InlinePool.jobs) < 25


def test_quick_failures_do_not_stop_a_search_that_has_a_training_under_way():
    failures, recorded = Failures(machine_works=False), []
    cost, stock = Cost(1, 1, 1, 1), architecture("model: yolo11n")
    for key in range(9):
        task = Task(key=key, name="", architecture=stock, cost=cost, epochs=1, seed=0, record=None)
        recorded += failures.add(task, Run(seed=0, epochs=1, error="no memory"))
        failures.raise_if_hopeless(any_running=True, any_advancing=True)
    assert not recorded
    with pytest.raises(RunError, match="no memory"):
        failures.raise_if_hopeless(any_running=True, any_advancing=False)


@pytest.mark.skipif(os.name == "nt", reason="POSIX limits")
def test_a_full_disk_is_one_message_and_loses_nothing(search, trained, report, monkeypatch):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    after(monkeypatch, InlinePool, "outcome", 4, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, limits[1])))
    try:
        errors = search("--trials", 6, status=1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The same command resumes" in errors
    finished = [trial["architecture"] for trial in report()["trials"] if trial["map"] is not None]
    trained.clear()
    search("--trials", 6)
    assert len(finished) == 3
    assert not any(arch.to_dict() in finished for arch in trained)
    assert "failed" not in {trial["state"] for trial in report()["trials"]}


def test_a_search_stopped_as_its_study_is_made_takes_the_same_folder(search, monkeypatch):
    after(monkeypatch, storage, "write_text", 2, interrupt)
    search(status=130)
    [folder] = Path("studies").iterdir()
    temporary = write(folder / ".checkpoints/.nasyolo-0123abcd-yolo11n.safetensors", "")
    search("--trials", 2)
    assert (list(Path("studies").iterdir()), temporary.exists()) == ([folder], False)


def test_a_moved_study_resumes_and_keeps_only_its_parent(search, trained, report):
    search("--trials", 3, "--study", "a")
    before = list(trained)
    Path("a").rename("b c")
    search("--trials", 5, "--study", "b c")
    assert len(trained) == len(set(trained)) > len(before)
    assert Path(report()["study"]).name == "b c"
    assert [file.name[:7] for file in Path("b c/.checkpoints").iterdir()] == ["yolo11n"]


def test_another_chip_of_the_same_name_is_another_device(search, monkeypatch):
    search("--trials", 1, "--study", "s")
    monkeypatch.setattr("nasyolo.latency.meter.cpu_features", lambda device: "other")
    assert "differs in: latency device" in search("--study", "s", status=2).stderr


def test_an_image_replaced_during_a_search_stops_it(search, shapes, monkeypatch):
    first, second, *_ = sorted(shutil.copytree(shapes, Path("own")).glob("images/train/*"))
    after(monkeypatch, InlinePool, "outcome", 0, lambda: shutil.copyfile(second, first))
    # With no probes, only the parent's size is decoded before the change.
    assert f"{first.name} has changed" in words(search("--proxy-epochs", 5, data="own", status=2).stderr)


def test_weights_replaced_during_a_search_stop_it(search, report, monkeypatch):
    def save():
        torch.save({"model": ultralytics_model("yolo11n", 80)}, "best.pt")

    save()
    after(monkeypatch, InlinePool, "outcome", 2, save)
    assert "best.pt has changed" in words(search(weights="best.pt", status=2).stderr)
    assert sum(trial["map"] is not None for trial in report()["trials"]) == 1


@pytest.fixture
def train(nasyolo, shapes, monkeypatch):
    """Three epochs of two steps, which end part of the way through the images."""
    monkeypatch.setattr("nasyolo.training.resume.MAX_SHARE", 1)

    def run(*options, recipe="{}", status=0):
        text = "model: yolo11n\nimgsz: 64\nwidth: 0.25\nlevels: p3-p4\nattention: {neck.out.p3: triplet}\n"
        text += f"train: {recipe}"
        given = "--data", shapes, "--weights", "none", "--epochs", 3, "--batch", 26, "--device", "cpu"
        return nasyolo("train", write("a.yaml", text), *given, *options, status=status)

    return run


@pytest.mark.parametrize("recipe", ["{}", "{optimizer: sgd, ema: false}"])
def test_a_resumed_training_gives_the_very_model_of_an_unbroken_one(train, monkeypatch, recipe):
    train("--out", "unbroken", recipe=recipe)
    steps = after(monkeypatch, Trainer, "step", 3, interrupt)
    train(recipe=recipe, status=130)
    assert "Resuming after epoch 1 of 3" in train(recipe=recipe).stderr
    assert len(steps) == 4 + 4
    assert sorted(map(str, Path("models").rglob(".*"))) == []
    assert Path("models/a/model.onnx").read_bytes() == Path("unbroken/model.onnx").read_bytes()


def test_no_training_takes_anothers_folder(train, monkeypatch):
    def full_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    after(monkeypatch, Trainer, "finish", 0, full_disk)
    train("--out", "m", status=1)
    assert "differs in: --seed" in words(train("--out", "m", "--seed", 1, status=2).stderr)
    with locked(Path("m/.unfinished"), ""):
        assert "Another training is running" in train("--out", "m", status=2).stderr
    assert "Resuming after epoch 3 of 3" in train("--out", "m").stderr
    assert "never overwritten" in train("--out", "m", status=2).stderr


def test_a_model_of_a_newer_format_is_refused_by_name(nasyolo):
    write("m/metrics.json", json.dumps({}))
    save_file({"w": torch.ones(1)}, "m/model.safetensors", {"nasyolo_format": "99"})
    assert "m has model format 99" in nasyolo("val", "m", status=2).stderr
