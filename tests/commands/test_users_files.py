"""No command removes or overwrites what it did not make."""

import shutil
from pathlib import Path

import pytest
import standins
from datasets import edit, written
from helpers import words, write

from nasyolo import api
from nasyolo.commands import export

TINY = "model: yolox-nano\nimgsz: 64\nwidth: 0.25"


def test_retime_leaves_the_hidden_namesake_of_its_output(search, nasyolo):
    search("--trials", 1)
    head = write(".git/HEAD", "mine")
    nasyolo("retime", "--out", "git")
    assert head.read_text() == "mine"


@pytest.mark.parametrize("name", [".images/a.txt", ".20240101-notes"])
def test_a_study_keeps_the_hidden_files_that_it_finds(search, name):
    file = write(Path("s", name), "mine")
    search("--trials", 1, "--study", "s")
    assert file.read_text() == "mine"


@pytest.mark.parametrize("names", [("optuna.db", "space.yaml"), (".checkpoints/trial1.safetensors",)])
def test_a_users_files_of_a_studys_names_are_no_study(search, names):
    files = [write(Path("s", name), "") for name in names]
    assert "in use for something else" in search("--trials", 1, "--study", "s", status=2).stderr
    assert [file.read_text() for file in files] == [""] * len(files)


def test_a_file_put_among_the_checkpoints_stays(search):
    search("--trials", 1, "--study", "s")
    file = write("s/.checkpoints/my-trial-notes.txt", "mine")
    search("--trials", 2, "--study", "s")
    assert file.exists()


def test_train_takes_no_folder_with_a_users_unfinished_work(nasyolo, shapes):
    file = write("m/.unfinished/thesis.txt", "mine")
    options = "--data", shapes, "--weights", "none", "--epochs", 1
    nasyolo("train", write("a.yaml", TINY), *options, "--out", "m", status=2)
    assert file.read_text() == "mine"


def test_a_failed_training_leaves_the_folder_that_the_user_made(nasyolo, shapes, monkeypatch):
    Path("m").mkdir()
    monkeypatch.setattr("nasyolo.data.cache.read_rgb", lambda path: (_ for _ in ()).throw(KeyboardInterrupt))
    nasyolo("train", write("a.yaml", TINY), "--data", shapes, "--weights", "none", "--out", "m", status=130)
    assert list(Path("m").iterdir()) == []


def test_a_sheet_replaces_an_earlier_sheet_and_nothing_else(nasyolo):
    photo = shutil.copyfile(written("yolo") / "images/val/c.jpg", Path("photo.jpg"))
    before = photo.read_bytes()
    assert "never overwritten" in nasyolo("check", "--data", "set", "--sheet", photo, status=2).stderr
    assert photo.read_bytes() == before
    for name in ("sheet.jpg", "sheet.png") * 2:
        nasyolo("check", "--data", "set", "--sheet", name)


def test_a_file_that_appears_during_an_export_stays(nasyolo, model, monkeypatch):
    monkeypatch.setattr(export, "difference", lambda *arguments: write("m.onnx", "mine") and 0.0)
    nasyolo("export", model, "--out", "m.onnx", status=2)
    assert Path("m.onnx").read_text() == "mine"


@pytest.mark.parametrize("addition", [b"# try this with more epochs\n", b"train: {epochs: 300}\n", b"# caf\xe9\n"])
def test_an_edited_best_yaml_outlasts_a_new_best(search, report, monkeypatch, addition):
    search("--trials", 2, "--study", "s")
    first, file = report()["best"], Path("s/best.yaml")
    file.write_bytes(edited := file.read_bytes().replace(b"model:", addition + b"model:"))
    monkeypatch.setattr(standins, "score", lambda architecture: 90.0 + len(architecture.attention))
    text = words(search("--trials", 8, "--study", "s").stdout)
    assert (best := report()["best"]) != first
    assert file.read_bytes() == edited
    assert f"front/trial{best}.yaml" in text
    assert Path(f"s/front/trial{best}.yaml").exists()


def test_an_untouched_best_yaml_follows_the_best(search, report, monkeypatch):
    search("--trials", 2, "--confirm", 2, "--study", "s")
    edit("s/best.yaml", "\n", "\r\n")  # as git checks it out on Windows
    monkeypatch.setattr(standins, "score", lambda architecture: 90.0 + len(architecture.attention))
    search("--trials", 8, "--confirm", 2, "--study", "s")
    assert Path("s/best.yaml").read_text().startswith(f"# Trial {api.open_study('s').best.number}:")
    assert not any("edits" in caution for caution in report()["cautions"])
