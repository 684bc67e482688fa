import shutil
from itertools import pairwise
from pathlib import Path

import optuna
import pytest
import standins
from datasets import edit
from filelock import FileLock
from helpers import ROOT, write
from standins import SPACE, InlinePool, latency, score

from nasyolo.commands.train_source import find_source
from nasyolo.executors import Failure
from nasyolo.space import architecture_from_dict, read_architecture
from nasyolo.study.storage import FORMAT, load_study
from nasyolo.training import TrainingOptions
from nasyolo.training.job import JobResult


def candidates(trained):
    return [arch for arch in trained if not arch.is_stock]


def test_trains_what_was_asked_once_and_within_the_budget(search, trained, report):
    search("--trials", 30)
    assert len(candidates(trained)) == 30
    assert max(map(latency, trained)) <= 3
    assert {arch.stock() for arch in trained} <= set(trained)
    trials = report()["trials"]
    assert len({architecture_from_dict(trial["architecture"]).identity for trial in trials}) == len(trials)
    missed = [trial for trial in trials if trial["state"] == "over_budget"]
    assert {trial["stock"] for trial in missed} == {True, False}
    assert all(trial["latency_ms"] > 3 and trial["map"] is None for trial in missed)


def test_the_front_is_the_undominated_trials_and_is_written_out(search, trained, report):
    search("--trials", 16)
    result, points = report(), {(latency(arch), score(arch)) for arch in trained}
    undominated = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    front = {trial["number"]: trial for trial in result["trials"] if trial["on_front"]}
    assert sorted((trial["latency_ms"], trial["map"]) for trial in front.values()) == sorted(undominated)
    assert front[result["best"]]["map"] == max(map(score, trained))
    folder = Path(result["study"])
    assert read_architecture(folder / "best.yaml").to_dict() == front[result["best"]]["architecture"]
    files = {file.stem: read_architecture(file).to_dict() for file in (folder / "front").iterdir()}
    assert files == {f"trial{number}": trial["architecture"] for number, trial in front.items()}


@pytest.mark.optuna_export
def test_it_is_an_optuna_study(search, report):
    search("--trials", 5, "--study", "here")
    study = optuna.load_study(study_name=None, storage="sqlite:///here/optuna.db")
    best = report()["trials"][report()["best"]]
    assert [best["map"], best["latency_ms"]] in [trial.values for trial in study.best_trials]
    assert all("imgsz" in trial.params for trial in study.trials)


def test_an_interrupted_search_resumes_and_can_be_extended(search, trained, report, monkeypatch):
    monkeypatch.setattr(InlinePool, "interrupt_after", 4)
    assert "resumes" in search("--trials", 8, status=130).stderr
    assert report()["pending"] > 0
    monkeypatch.setattr(InlinePool, "interrupt_after", None)
    for trials in (8, 8, 14):
        search("--trials", trials, "--workers", trials // 4)
        assert len(candidates(trained)) == trials
    assert len(set(trained)) == len(trained)
    assert len(list(Path("studies").iterdir())) == 1


def test_a_small_space_is_exhausted(search, trained):
    result = search("--trials", 50, space="model: yolo11n\nimgsz: [64, 96]\nattention: {neck.out.p3: [none, se, lka]}")
    assert len(trained) == len(set(trained)) == 6
    assert "no further candidate" in result.stderr
    assert "time is up" not in result.stderr


def test_stock_is_trained_where_the_space_lacks_it_and_wins_a_tie(search, trained, report, monkeypatch):
    monkeypatch.setattr(standins, "score", lambda architecture: 10.0)
    result = search(space="model: yolo11n\nimgsz: 64\nrepvgg: {backbone.p3: true}")
    assert [arch.is_stock for arch in trained] == [True, False]
    assert report()["trials"][report()["best"]]["stock"]
    assert "No candidate beat the stock model" in " ".join(result.stdout.split())


def test_stock_that_does_not_fit_is_a_reference_and_never_best(search, trained, report, monkeypatch):
    monkeypatch.setattr(standins, "latency", lambda arch: arch.imgsz.width / (16 if arch.is_stock else 32))
    monkeypatch.setattr(standins, "score", lambda arch: 50.0 if arch.is_stock else 20.0)
    result = search(space="model: yolo11n\nimgsz: [64, 128]\nattention: {neck.out.p3: [se, lka]}")
    assert [arch.imgsz.width for arch in trained if arch.is_stock] == [64]
    assert not report()["trials"][report()["best"]]["stock"]
    assert "No stock model fits" in " ".join(result.stdout.split())


def test_when_nothing_fits_it_says_so_before_training(search, trained):
    result = search(budget=0.5, status=2)
    assert "The fastest candidate, stock yolo11n at 64 px, takes 1.00 ms" in result.stderr
    assert not trained
    assert not Path("studies").exists()


def test_a_dry_run_prints_the_plan_and_writes_nothing(search, trained):
    plan = search("--dry-run").stdout
    assert all(part in plan for part in ("48 training", "from scratch", "3 ms on", "at 64, 96 px", "24 candidates"))
    assert not trained
    assert not Path("studies").exists()


@pytest.mark.parametrize(
    ("options", "settings", "named"),
    [
        (["--seed", 1], {}, "--seed"),
        (["--proxy-epochs", 2], {}, "--proxy-epochs"),
        (["--metric", "map50"], {}, "--metric"),
        ([], {"budget": 2}, "--budget-ms"),
        ([], {"space": SPACE.replace("cot", "triplet")}, "space"),
    ],
)
def test_other_settings_never_mix_into_a_study(search, report, options, settings, named):
    search("--trials", 2)
    before = report()
    assert f"differs in: {named}." in search("--study", before["study"], *options, **settings, status=2).stderr
    search("--trials", 3, *options, **settings)
    assert report()["study"] != before["study"]
    assert report(before["study"]) == before


def test_moved_data_resumes_and_changed_data_does_not(search, shapes):
    search("--trials", 1, "--study", "s")
    search("--trials", 2, "--study", "s", data=shutil.copytree(shapes, "copy"))
    write("copy/labels/val/0000.txt", "")
    assert "differs in: data" in search("--study", "s", data="copy", status=2).stderr


def test_a_demo_is_labelled_and_never_displaces_a_real_study(search, report):
    assert "DEMO" in search("--trials", 1, data=None).stdout
    assert report()["demo"]
    assert "DEMO" in Path(report()["study"], "best.yaml").read_text()
    search("--trials", 1, "--study", "elsewhere/real")
    assert "nasyolo train best --study studies" in search("--trials", 2, data=None).stdout
    assert Path(report()["study"]).name == "real"


def test_a_folder_in_use_is_refused(search, shapes):
    write("notes/keep.txt", "mine")
    assert "in use for something else" in search("--study", "notes", status=2).stderr
    assert "inside the dataset" in search("--study", shapes / "study", status=2).stderr
    search("--trials", 1, "--study", "s")
    with FileLock("s/.lock"):
        assert "is running on s" in search("--study", "s", status=2).stderr


def test_a_failed_training_is_recorded_and_the_search_goes_on(search, report, monkeypatch):
    sound = InlinePool.outcome
    monkeypatch.setattr(
        InlinePool, "outcome", lambda self, job: Failure("no memory") if len(self.trained) == 3 else sound(self, job)
    )
    search("--trials", 6)
    assert [trial["error"] for trial in report()["trials"] if trial["state"] == "failed"] == ["no memory"]


def test_if_all_fail_it_stops_with_the_reason_and_tries_them_again_later(search, trained, report, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(InlinePool, "outcome", lambda self, job: Failure("no memory"))
        assert "no memory" in search(status=1).stderr
    assert len(InlinePool.jobs) == 4  # the parent and the three probes
    search()
    assert "failed" not in {trial["state"] for trial in report()["trials"]}


def test_both_families_share_one_front_each_with_its_own_sizes(search, trained, report, monkeypatch):
    monkeypatch.setattr(standins, "latency", lambda arch: latency(arch) / (2 if "yolox" in arch.model else 1))
    search("--trials", 20, space=SPACE.replace("yolo11n", "[yolo11n, yolox-nano]"))
    largest = {arch.model: arch.imgsz.width for arch in sorted(trained, key=lambda arch: arch.imgsz)}
    assert largest == {"yolo11n": 96, "yolox-nano": 128}
    assert report()["trials"][report()["best"]]["architecture"]["model"] == "yolox-nano"


@pytest.mark.parametrize("metric", ["map_small", "class:disc"])
def test_another_metric_picks_another_best(search, trained, report, monkeypatch, metric):
    def outcome(self, job):
        other = 100 - score(job.architecture)
        return JobResult({"map": score(job.architecture), "map_small": other, "per_class": {"disc": other}}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--trials", 12, "--metric", metric)
    best, lowest = report()["trials"][report()["best"]], min(map(score, trained))
    assert (best["map"], best["score"]) == (lowest, 100 - lowest)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("map_large", "has no such object"), ("map_smal", "Did you mean 'map_small'"), ("class:disk", "'class:disc'")],
)
def test_a_metric_that_cannot_be_scored_is_refused(search, trained, metric, expected):
    assert expected in search("--metric", metric, status=2).stderr
    assert not trained


def test_a_disturbed_glance_does_not_rule_out_larger_sizes(search, monkeypatch):
    monkeypatch.setattr(standins.FormulaMeter, "glance", lambda self, architecture: 99)
    assert "at 64, 96, 128 px" in search("--dry-run", budget=5).stdout


def test_each_stock_model_trains_just_ahead_of_its_candidates(search, trained):
    search("--trials", 8, budget=5)
    assert len({arch.imgsz for arch in trained}) > 1
    assert all(arch.is_stock or arch.imgsz == before.imgsz for before, arch in pairwise(trained))


def test_an_option_may_not_erase_a_choice(search):
    assert "makes `batch` a choice" in search("--batch", 4, space=SPACE + "train: {batch: [8, 16]}", status=2).stderr


def test_edits_to_best_yaml_last_and_count(search):
    search("--trials", 2, "--study", "s", "--epochs", 50)
    edit("s/best.yaml", "model:", "train: {epochs: 300}\nmodel:")
    search("--trials", 2, "--study", "s", "--epochs", 50)
    epochs = [find_source(word, None).inherit(TrainingOptions()).epochs for word in ("s/best.yaml", "best")]
    assert epochs == [300, 50]


def test_too_little_time_is_said(search):
    assert "No training finished within --time" in search("--time", "1s", status=2).stderr


def test_the_report_fits_80_columns_and_keeps_names_as_text(search, nasyolo, shapes):
    data = shutil.copytree(shapes, "[red]set")
    search("--trials", 12, data=data, space=(ROOT / "spaces/neck_attention.yaml").read_text())
    text = nasyolo("report").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    assert all(part in text for part in ("[red]set", "★", "┊", "Not confirmed", "Next: nasyolo train best\n"))


@pytest.mark.parametrize("finished", [0, 1])
def test_a_search_that_has_barely_begun_can_be_reported(search, nasyolo, monkeypatch, finished):
    monkeypatch.setattr(InlinePool, "interrupt_after", finished)
    search(status=130)
    assert nasyolo("report").stdout.startswith("Not final")


def test_stock_is_not_said_to_win_where_nothing_ran_against_it(search):
    text = " ".join(search(space="model: yolo11n\nimgsz: 64").stdout.split())
    assert "No candidate has been trained" in text


def test_a_newer_study_is_refused_and_not_passed_over(search, nasyolo):
    search("--trials", 1, "--study", "older")
    search("--trials", 1, "--study", "s")
    assert load_study(Path("s")).best
    edit("s/study.json", f'"format": {FORMAT}', '"format": 99')
    assert "format 99" in nasyolo("report", status=2).stderr
