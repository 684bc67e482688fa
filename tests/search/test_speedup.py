"""`search --speedup`, `--max-drop` and `--max-size`. With the stand-ins, the user's model takes 4 ms at 128 px."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import standins
import torch
from helpers import fine_tuned, words, write
from standins import FormulaMeter, InlinePool

from nasyolo.models.build import bare_network
from nasyolo.training.job import JobResult

NAMES = ["disc", "square", "triangle"]
SPACE = "model: yolo11n\nimgsz: [64, 96, 128]\nprune: [none, fit]\n"


@pytest.fixture
def run(nasyolo, shapes, trained, monkeypatch):
    """The user's model scores 50. `trial` gives a training's loss, and `free` that of their weights as they are."""

    def search(*options, trial=lambda form: 0.5, free=lambda form: 5, space=SPACE, names=NAMES, status=0):
        def outcome(self, job):
            loss = (
                trial(job.architecture) + (job.seed - 2) / 20 if job.steps else free(job.architecture) * (not job.rect)
            )
            return JobResult({"map": 50 - loss}, 1.0)

        monkeypatch.setattr(InlinePool, "outcome", outcome)
        if not Path("mine.pt").exists():
            fine_tuned(names, 128, from_coco=False)
        given = [write("s.yaml", space)] if space else []
        return nasyolo(
            "search", *given, "--weights", "mine.pt", "--data", shapes, "--trials", 3, *options, status=status
        )

    return search


def test_one_command_writes_a_space_meets_the_speed_up_and_resumes(run, report, nasyolo):
    first = run("--speedup", 2, space=None)
    result, space = report(), Path("studies/mine-shapes/space.yaml").read_text()
    assert "written for this data and device into studies/mine-shapes/space.yaml" in words(first.stderr)
    assert "model: yolo11n " in space and "prune: [none, fit]" in space
    answer, best = result["answer"], result["trials"][result["best"]]
    assert (result["budget_ms"], answer["trial"], answer["verdict"]) == (2, result["best"], "no_worse")
    assert answer["speedup"] == pytest.approx(4 / best["latency_ms"]) and answer["speedup"] >= 2
    assert answer["difference"] == best["difference"] == pytest.approx(-0.5)
    line = first.stdout.splitlines()[0]
    assert line.startswith(
        f"Goal reached: trial {result['best']} is {answer['speedup']:.2f}× as fast as mine.pt, at -0.5 ["
    )
    assert line.endswith("Next: nasyolo train best")
    assert "▲ yours" in first.stdout.partition("Confirmed")[2]
    assert "▲ yours" in nasyolo("report", "--format", "details").stdout.partition("┬")[2]
    assert 'class="point yours"' in nasyolo("report", "--format", "html").stdout
    assert "resuming" in run("--speedup", 2, space=None).stderr
    assert "resuming" in nasyolo("confirm", "--seeds", 4).stderr
    assert "resuming" not in run("--speedup", 3, "--dry-run", space=None).stdout


@pytest.mark.parametrize(("speedup", "side"), [(2, 128), (3, 96)])
def test_the_first_run_prunes_their_model_as_it_is_at_the_largest_size_that_pruning_can_afford(run, speedup, side):
    run("--speedup", speedup, space=SPACE + "activation: [relu, silu]")
    first = next(job.architecture for job in InlinePool.jobs if job.goal)
    assert (first.activation, first.imgsz.width) == ("silu", side)


def test_with_coco_weights_too_every_family_is_a_rival_of_their_model(run, report, monkeypatch):
    def official(model):
        torch.save(bare_network(model, 80).state_dict(), file := Path(f"{model}.pt").absolute())
        return file

    monkeypatch.setattr("nasyolo.models.weights._official_weights", official)
    run("--speedup", 2, "--weights", "coco", "--confirm", 0, space=None, free=lambda form: 0)
    result = report()
    assert result["budget_ms"] == 2 and result["your_models"][0]["architecture"]["model"] == "yolo11n"
    assert {"yolo26n", "yolov8n"} <= {trial["architecture"]["model"] for trial in result["trials"] if trial["stock"]}


def test_a_study_resumes_though_the_machine_is_now_slower(run, report, monkeypatch):
    run("--speedup", 2)
    usual = standins.latency
    monkeypatch.setattr(standins, "latency", lambda form: 1.01 * usual(form))
    assert "resuming" in run("--speedup", 2).stderr and report()["budget_ms"] == 2


@pytest.mark.parametrize(("drop", "opening"), [(1, "Goal not reached: "), (3, "Goal reached")])
def test_a_trial_that_beats_stock_is_still_judged_against_their_model(run, report, drop, opening):
    text = words(run("--speedup", 2, "--max-drop", drop, trial=lambda form: 2 if form.is_pruned else 9).stdout)
    assert text.startswith(opening) and "at -2.0 [" in text and ("--max-drop of 2.3" in text) == (drop == 1)
    assert (report()["answer"]["reached"], report()["best_basis"]) == (
        (True, "no_worse") if drop == 3 else (False, "nearest")
    )


def test_their_own_weights_win_when_they_are_enough_and_are_delivered_untrained(run, report, nasyolo):
    text = run("--speedup", 2, trial=lambda form: 3, free=lambda form: -0.2).stdout
    assert text.startswith("Goal reached: mine.pt at 64 px is 4.00× as fast as mine.pt, at +0.2 mAP.")
    result = report()
    assert result["answer"]["verdict"] == "no_worse"  # the same weights are never called better
    assert result["your_models"][result["answer"]["your_model"]]["changed"]
    delivered = json.loads(nasyolo("train", "best", "--json").stdout)
    smaller = json.loads(nasyolo("val", "mine.pt", "--data", result["data"], "--imgsz", 64, "--json").stdout)
    assert (delivered["epochs"], delivered["comparison"]["b"]["imgsz"]) == (0, "64")
    assert delivered["map"] == pytest.approx(smaller["map"], abs=1e-3)


@pytest.mark.parametrize(("loss", "sides"), [(3.9, {64, 96}), (4.1, set())])
def test_stock_is_trained_only_where_their_weights_are_near_the_goal(run, report, loss, sides):
    run("--speedup", 1.5, free=lambda form: loss)
    result = report()
    assert {row["architecture"]["imgsz"] for row in result["trials"] if row["stock"] and row["map"]} == sides
    assert result["answer"]["reached"] and not any("not trained yet" in text for text in result["cautions"])


def test_their_model_in_int8_is_a_row_where_the_space_has_int8(run, report):
    run("--speedup", 1.2, space=SPACE + "precision: [fp32, int8]")
    rows = {(row["architecture"]["imgsz"], row["precision"]) for row in report()["your_models"] if row["changed"]}
    assert rows == {(128, "int8"), *((side, precision) for side in (64, 96) for precision in ("fp32", "int8"))}


@pytest.mark.parametrize(("drop", "side"), [(0.4, 128), (1.5, 96), (3, 64)])
def test_max_drop_alone_finds_the_fastest_within_it(run, report, drop, side):
    losses = {64: 2.5, 96: 1, 128: 0}
    space = "model: yolo11n\nimgsz: [64, 96, 128]\nprune: [none, 0.7]"
    run("--max-drop", drop, space=space, trial=lambda form: losses[form.imgsz.width])
    result = report()
    best = result["trials"][result["answer"]["trial"]]
    assert result["answer"]["reached"] and best["architecture"]["imgsz"] == side and "channels" in best["architecture"]


def test_without_a_model_the_speed_up_is_over_the_largest_stock(nasyolo, shapes, trained, report):
    space = write("s.yaml", "model: yolo11n\nimgsz: [64, 96, 128]")
    plan = nasyolo("search", space, "--data", shapes, "--weights", "none", "--speedup", 1.6).stderr
    assert "1.6× as fast as stock yolo11n at 128 px" in words(plan) and report()["budget_ms"] == 2.5


def test_a_budget_needs_no_space_either(nasyolo, shapes, trained, report):
    nasyolo("search", "--data", shapes, "--weights", "none", "--budget-ms", 2, "--trials", 1, "--confirm", 0)
    assert report()["answer"] is None and "width: [" in Path("studies/space-shapes/space.yaml").read_text()


def test_a_finalist_that_is_too_slow_when_timed_again_has_a_spare(run, report, monkeypatch):
    def measure_again(self, forms, reference):
        costs, timing = sound(self, forms, reference)
        return [
            replace(cost, latency_ms=cost.latency_ms * (1 + 0.1 * form.is_pruned))
            for form, cost in zip(forms, costs, strict=True)
        ], timing

    sound = FormulaMeter.measure_again
    monkeypatch.setattr(FormulaMeter, "measure_again", measure_again)
    run("--speedup", 1.5, space="model: yolo11n\nimgsz: 128\nprune: fit")
    assert report()["answer"]["reached"] and report()["answer"]["speedup"] >= 1.5


def test_max_size_prunes_further_than_the_budget_needs(run, report, monkeypatch):
    def calibrate(self, forms):
        return [
            replace(cost, size_mb=40960 * cost.latency_ms / form.imgsz.pixels)
            for form, cost in zip(forms, sound(self, forms), strict=True)
        ]

    sound = FormulaMeter.calibrate
    monkeypatch.setattr(FormulaMeter, "calibrate", calibrate)  # stock takes 10 MB
    run("--budget-ms", 5, "--max-size", 5, trial=lambda form: 9 - standins.latency(form))
    assert 4 < report()["trials"][report()["best"]]["size_mb"] <= 5
    assert "Raise --max-size" in run("--budget-ms", 5, "--max-size", 0.1, status=2).stderr


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        (["--speedup", 2], {"names": ["disc", "square", "star"], "space": None}, "mine.pt has no class 'triangle'"),
        (["--speedup", 500], {"space": None}, "is 500× as fast"),
        (["--speedup", 500], {}, "Lower --speedup"),
        (["--speedup", 0.5], {}, "--speedup must be a number above 1"),
        (["--speedup", "nan"], {}, "--speedup must be a number above 1"),
        (["--max-drop", -1], {}, "--max-drop must be a number above 0"),
        (["--speedup", 2, "--budget-ms", 3], {}, "Give one goal"),
        ([], {}, "Give one goal"),
    ],
)
def test_a_bad_goal_is_refused_before_any_training(run, options, changes, message):
    assert message in run(*options, **changes, status=2).stderr
    assert not InlinePool.jobs and not Path("studies").exists()
