"""Studies and models that earlier releases wrote, beside the reports and outputs that those releases gave."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
from helpers import ROOT, assert_same_output, ultralytics_model, words

from nasyolo.models.folder import TrainedModel
from nasyolo.study.storage import FORMAT, load_study, open_storage

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize(("version", "kind"), [(1, "ablation"), *((version, "search") for version in range(1, 12))])
def test_an_earlier_study_reports_all_that_it_did(report, version, kind):
    stored = STORED / f"study-{version}" / kind
    then, now = json.loads(stored.with_suffix(".json").read_text()), report(shutil.copytree(stored, kind))
    then.pop("effects", None)  # not stored, but estimated anew by each release
    entries = [pair for key in ("trials", "your_models") for pair in zip(then.pop(key, []), now[key], strict=True)]
    for old, new in [*entries, (then, now)]:
        assert old == {key: new[key] for key in old}


@pytest.mark.parametrize("version", range(1, 12))
def test_reading_a_study_writes_nothing_and_converting_it_loses_nothing(report, version):
    folder = shutil.copytree(STORED / f"study-{version}/search", Path("s"))
    files, before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}, report(folder)
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*")} == files
    in_optuna = optuna.load_study(study_name=None, storage="sqlite:///s/optuna.db").trials
    study = load_study(folder)
    assert [trial.params for trial in study.trials] == [trial.params for trial in in_optuna]
    with open_storage(study, folder / "space.yaml"):
        (folder / "optuna.db").unlink()
    assert json.loads((folder / "study.json").read_text())["format"] == FORMAT
    assert report(folder) == before


@pytest.mark.optuna_export
def test_a_search_of_format_1_resumes_and_is_confirmed(search, report, trained):
    space = (shutil.copytree(STORED / "study-1/search", Path("old")) / "space.yaml").read_text()
    search("--trials", 1, "--study", "new", space=space)
    # As if it had been made on this machine, and its blocks had started as they do now.
    old, new = (json.loads(Path(name, "study.json").read_text()) for name in ("old", "new"))
    old["settings"] |= {
        key: new["settings"][key] for key in ("target", "trained_on", "data_fingerprint", "names_starts")
    }
    Path("old/study.json").write_text(json.dumps(old))
    finished = [trial["architecture"] for trial in report("old")["trials"] if trial["state"] == "complete"]
    trained.clear()
    search("--trials", 14, "--study", "old", space=space)
    assert not any(arch.to_dict() in finished for arch in trained)
    search("--trials", 14, "--study", "old", "--confirm", 2, space=space)
    result = report("old")
    assert (result["pending"], result["best_basis"]) == (0, "better")
    assert sum(not trial["stock"] and trial["map"] is not None for trial in result["trials"]) == 14


def test_blocks_that_started_as_the_identity_never_mix_with_later_ones(search):
    space = (shutil.copytree(STORED / "study-6/search", Path("s")) / "space.yaml").read_text()
    assert "how blocks start" in words(search("--study", "s", space=space, status=2).stderr)


def test_runs_that_lost_cocos_class_branch_never_mix_with_those_that_keep_it(search):
    torch.save({"model": ultralytics_model("yolo11n", 80)}, "coco.pt")
    shutil.copytree(STORED / "study-2/search", "s")
    assert "how --weights are loaded" in search("--study", "s", weights="coco.pt", status=2).stderr


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize("model", ["yolo11n", "yolox-nano"])
def test_an_earlier_model_gives_the_output_that_it_gave(version, model):
    """Its weights repeat a short pattern, so that they pack small."""
    with tarfile.open(STORED / f"model-{version}/{model}.tar.xz") as archive:
        archive.extractall(model, filter="data")
    image = torch.arange(3 * 64 * 64.0).sin().square().view(1, 3, 64, 64)
    assert_same_output(TrainedModel.load(Path(model)).network(image).detach(), np.load(f"{model}/output.npy"))
