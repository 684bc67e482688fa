"""What a search does with its time, its failures, its variants and its weights."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import standins
import torch
from datasets import edit
from helpers import ultralytics_model, words, write
from standins import FormulaMeter, InlinePool

from nasyolo.executors import Failure
from nasyolo.search import CLOSING_SECONDS
from nasyolo.training.job import JobResult

TUNED = "model: yolo11n\nimgsz: 64\nvariants: {slow: {train: {lr: 0.0001}}, usual: {}}"


def weights(file="mine.pt", model="yolo11n", names=("disc", "square", "triangle")):
    network = ultralytics_model(model, len(names))
    network.names = dict(enumerate(names))
    torch.save({"model": network, "train_args": {"imgsz": 128}}, file)
    return file


def scoring(monkeypatch, score):
    monkeypatch.setattr(InlinePool, "outcome", lambda self, job: JobResult({"map": score(job) + job.seed / 10}, 1.0))


@pytest.mark.parametrize(("limit", "options"), [(40, []), (300, []), (300, ["--confirm", 3]), (150, ["--confirm", 0])])
def test_the_time_is_used(nasyolo, trained, shapes, monkeypatch, limit, options):
    """On a made-up clock, where trainings take half as long as the plan expects."""
    clock = [0.0]

    def outcome(self, job):
        clock[0] += (seconds := 0.3 + job.steps * 0.025)
        return JobResult({"map": standins.score(job.architecture)}, seconds)

    def measure_again(self, architectures, reference):
        clock[0] += 2 * len(architectures)
        return again(self, architectures, reference)

    again = FormulaMeter.measure_again
    monkeypatch.setattr(FormulaMeter, "measure_again", measure_again)
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("nasyolo.executors.local.seconds_per_step", lambda *arguments: 0.05)
    monkeypatch.setattr(InlinePool, "outcome", outcome)
    space = write("s.yaml", "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, lka, cot, eca]}")
    source = "--data", shapes, "--weights", "none", "--sampler", "random", "--workers", 1
    nasyolo("search", space, "--budget-ms", 3, "--time", f"{limit}s", *source, *options)
    assert 0.85 * limit < clock[0] + CLOSING_SECONDS and clock[0] <= limit


@pytest.mark.parametrize(
    ("sampler", "fails", "most"),
    [
        ("nasyolo", lambda arch: arch.imgsz.width == 96 and not arch.is_stock, 2),  # where the best scores would be
        ("tpe", lambda arch: any(block.name == "lka" for _, block in arch.attention), 9),  # 12 by chance
    ],
)
def test_the_sampler_steers_clear_of_what_fails(search, report, monkeypatch, sampler, fails, most):
    sound = InlinePool.outcome
    monkeypatch.setattr(
        InlinePool, "outcome", lambda self, job: Failure("nan") if fails(job.architecture) else sound(self, job)
    )
    monkeypatch.setattr("nasyolo.search.failures.MAX_FAILURES", 99)
    sizes = "[64, 96]" if sampler == "nasyolo" else 64
    blocks = "neck.out.*: [none, se, lka, cot], neck.in.*: [none, se, lka, eca]"
    space = f"model: yolo11n\nimgsz: {sizes}\nattention: {{{blocks}}}"
    search("--trials", 30, "--sampler", sampler, "--workers", 1, space=space, budget=4.1)
    failed = [trial["state"] == "failed" for trial in report()["trials"] if not trial["stock"]]
    assert sum(failed[-15:]) <= most and any(failed)


def test_a_report_says_that_its_search_is_not_over(search, report, monkeypatch):
    sound, seen = InlinePool.outcome, {}

    def outcome(self, job):
        if len(self.trained) == 4 and not seen:
            command = [sys.executable, "-m", "nasyolo", "report", "--format"]
            seen.update({name: subprocess.check_output([*command, name], text=True) for name in ("table", "json")})
            raise KeyboardInterrupt
        return sound(self, job)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--trials", 6, status=130)
    assert all("running" in text for text in seen.values())
    assert seen["table"].startswith("Not final") and "Next:" not in seen["table"]
    assert report()["status"] == "interrupted"
    assert "Not final" not in search("--trials", 6).stdout
    assert report()["status"] == "finished"


def test_a_variants_recipe_is_no_stock(search, nasyolo, report, shapes, monkeypatch):
    scoring(monkeypatch, lambda job: 35 if job.architecture.recipe.lr else 30)
    assert "Stock wins" not in search("--confirm", 3, space=TUNED).stdout
    result = report()
    best, baseline = (result["trials"][result[key]] for key in ("best", "baseline"))
    assert (best["variant"], best["stock"], best["verdict"], baseline["variant"]) == ("slow", False, "better", "usual")
    nasyolo("ablate", "space.yaml", "--data", shapes, "--weights", "none", "--seeds", 1)
    assert (report()["baseline"], [row["stock"] for row in report()["trials"]]) == (1, [False, True])


def test_a_block_takes_no_credit_for_its_variants_recipe(search, report, monkeypatch):
    def score(job):
        architecture = job.architecture
        return (35 if architecture.recipe.lr else 30) + len(architecture.attention) * (0.6 if job.seed % 2 else -0.3)

    scoring(monkeypatch, score)
    search("--confirm", 3, space=f"{TUNED}\nattention: {{neck.out.p3: [none, se]}}")
    assert report()["trials"][report()["best"]]["architecture"] == {
        "model": "yolo11n",
        "imgsz": 64,
        "train": {"lr": 0.0001},
    }


def test_variants_of_one_network_share_a_row_by_name(search, nasyolo, report, shapes):
    variants = "nano: {}, half: {model: yolo11s, width: 0.5}, se: {attention: {neck.out.p3: se}}"
    space = f"model: yolo11n\nimgsz: 64\nvariants: {{{variants}}}"
    assert "Variant 'half' builds the same network as 'nano'" in search(space=space).stderr
    assert "nano = half" in {trial["variant"] for trial in report()["trials"]}
    assert "'half' is the same as 'nano'" in words(nasyolo("check", "space.yaml").stdout)
    nasyolo("ablate", "space.yaml", "--data", shapes, "--weights", "none", "--seeds", 1, "--baseline", "half")
    assert (report()["baseline"], [row["variant"] for row in report()["trials"]]) == (0, ["nano = half", "se"])


def test_a_default_that_a_file_spells_out_counts(search, nasyolo, monkeypatch):
    search("--trials", 1, "--study", "s", "--batch", 4)
    edit("s/best.yaml", "model:", "train: {batch: 16}\nmodel:")
    monkeypatch.setattr(
        "nasyolo.commands.train.FullTraining.run", lambda *arguments: (_ for _ in ()).throw(KeyboardInterrupt)
    )
    assert "at batch 16" in nasyolo("train", "s/best.yaml", status=130).stderr
    assert "at batch 4" in nasyolo("train", "best", status=130).stderr


def test_nothing_goes_on_from_weights_that_have_changed(search, nasyolo):
    search("--trials", 1, "--study", "s", weights=weights())
    weights()
    assert "--weights" in search("--trials", 2, "--study", "s", weights="mine.pt", status=2).stderr
    assert "--weights" in nasyolo("confirm", status=2).stderr
    assert "has changed since the study" in words(nasyolo("train", "best", "--epochs", 1, status=2).stderr)


@pytest.mark.parametrize("model", ["yolo11n", "yolo11s"])
def test_inits_space_takes_the_users_weights(search, nasyolo, report, shapes, model):
    nasyolo("init", "--data", shapes, "--budget-ms", 3, "--out", "init.yaml")
    search("--trials", 2, space=Path("init.yaml").read_text(), weights=weights(model=model))
    assert {trial["architecture"]["model"] for trial in report()["trials"]} == {model}
    assert "resuming" in search("--trials", 2, space=Path("init.yaml").read_text(), weights="mine.pt").stderr
    text = nasyolo("init", "--data", shapes, "--budget-ms", 3, "--weights", "mine.pt").stdout
    assert f"model: {model} " in text and text.strip().endswith("--weights mine.pt")


def test_the_users_model_is_timed_with_the_finalists(search, nasyolo, report, monkeypatch):
    """Its first timing is disturbed."""

    def measure(self, architectures, reference):
        costs = zip(architectures, self.calibrate(architectures), strict=True)
        return [replace(cost, latency_ms=9.0) if arch.imgsz.width == 128 else cost for arch, cost in costs]

    monkeypatch.setattr(FormulaMeter, "measure", measure)
    assert "4.00× as fast" in words(
        search("--confirm", 2, space="model: yolo11n\nimgsz: 64\nrepvgg: {backbone.p3: true}", weights=weights()).stdout
    )
    assert report()["your_models"][0]["latency_ms"] == 4
    nasyolo("retime")
    assert report()["your_models"][0]["latency_ms"] == 4


@pytest.mark.parametrize(("noise", "basis"), [(0.01, "no_worse"), (0.1, "stock")])
def test_faster_allows_for_the_timings_noise(search, report, monkeypatch, noise, basis):
    again = FormulaMeter.measure_again

    def noisy(self, *arguments):
        costs, timing = again(self, *arguments)
        return [replace(cost, latency_noise=noise) for cost in costs], timing

    monkeypatch.setattr(FormulaMeter, "measure_again", noisy)
    monkeypatch.setattr(standins, "latency", lambda arch: 2.0 if arch.is_stock else 1.8)
    scoring(monkeypatch, lambda job: 30 - 0.1 * (not job.architecture.is_stock))
    search("--confirm", 3, space="model: yolo11n\nimgsz: 64\nwidth: [0.5, 1]")
    assert report()["best_basis"] == basis
