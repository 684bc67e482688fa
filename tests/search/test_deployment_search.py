"""Searches over activation and precision."""

import csv
from pathlib import Path

import pytest
import torch
from helpers import ultralytics_model, words
from standins import InlinePool
from torch import nn

from nasyolo.space import parse_space, read_architecture
from nasyolo.space.counting import count_candidates
from nasyolo.study.storage import load_study
from nasyolo.training.pruning.cost import USUAL_PRICES

SPACE = "model: yolo11n\nimgsz: [64, 96, 128, 160]\nactivation: [silu, relu]\nprecision: [fp32, int8]\n"


def test_each_pair_is_a_candidate_and_only_a_new_activation_is_a_change():
    space = parse_space(SPACE)
    assert count_candidates(space) == len({form.identity for _, form in space}) == 16
    assert {(form.activation, form.precision) for _, form in space if form.is_stock} == {
        ("silu", "fp32"),
        ("silu", "int8"),
    }
    assert {form.activation for _, form in space.starting_from({"yolo11n": "relu"}) if form.is_stock} == {"relu"}


def test_stock_in_int8_is_the_baseline_and_every_row_is_scored_as_it_is_timed(search, report, nasyolo):
    """At 128 px, stock takes 4 ms, 3 in int8, and 2 with ReLU too."""
    printed = words(search("--confirm", 2, space=SPACE).stdout)
    result = report()
    best, baseline = (result["trials"][result[key]] for key in ("best", "baseline"))
    assert (baseline["description"], baseline["latency_ms"]) == ("stock yolo11n at 128 px in int8", 3)
    assert (best["description"], best["verdict"]) == ("yolo11n at 128 px with ReLU in int8", "no_worse")
    assert "2.0× as fast as stock yolo11n at 128 px: activation 1.00×, then precision 2.00×" in printed
    assert all(job.precision == (job.architecture.precision or "fp32") for job in InlinePool.jobs)
    rows = csv.DictReader(nasyolo("report", "--format", "csv").stdout.splitlines())
    assert [row["precision"] for row in rows] == [trial["architecture"]["precision"] for trial in result["trials"]]
    saved = read_architecture(next(Path("studies").glob("*/best.yaml")))
    assert (saved.activation, saved.precision) == ("relu", "int8")


def test_stock_in_int8_is_confirmed_even_when_fp32_leads(search, report):
    search("--confirm", 2, space="model: yolo11n\nimgsz: 96\nprecision: [fp32, int8]\nrepvgg: {backbone.p3: [no, yes]}")
    assert {trial["precision"] for trial in report()["trials"] if trial["stock"] and trial["confirmed"]} == {
        "fp32",
        "int8",
    }


def test_a_candidate_inherits_only_from_a_parent_with_its_activation(search):
    search(space=SPACE)
    parents = {job.segment.save: job.architecture.activation for job in InlinePool.jobs if not job.segment.inherit}
    children = [job for job in InlinePool.jobs if job.segment.inherit]
    assert {job.architecture.activation for job in children} == {"silu", "relu"}
    assert all(parents[job.segment.inherit] == job.architecture.activation for job in children)


def test_pruning_is_priced_for_each_activation_and_opens_in_the_faster_precision(search, monkeypatch):
    priced = []
    monkeypatch.setattr("nasyolo.search.pruned_trials.fit_prices", lambda form, _: priced.append(form) or USUAL_PRICES)
    torch.save({"model": ultralytics_model("yolo11n", 80)}, "coco.pt")
    search("--trials", 2, space=SPACE.replace("[64, 96, 128, 160]", "160") + "prune: fit", weights="coco.pt")
    assert sorted((form.activation, form.precision) for form in priced) == [("relu", "int8"), ("silu", "int8")]


def test_weights_with_relu_are_stock_as_they_are(search, report, shapes):
    model = ultralytics_model("yolo11n", 80)
    for module in list(model.modules()):
        if isinstance(getattr(module, "act", None), nn.SiLU):
            module.act = nn.ReLU()
    torch.save({"model": model}, "relu.pt")
    search("--trials", 2, "--study", "s", weights="relu.pt")
    assert {job.architecture.activation for job in InlinePool.jobs} == {"relu"}
    assert not any(trial.architecture.changes_activation for trial in load_study(Path("s")).trials)
    assert any(trial["stock"] for trial in report()["trials"])


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("precision: [fp32, fp16]", [], "`precision: fp16`: on cpu, onnxruntime takes fp32 or int8"),
        ("precision: int8", ["--runtime", "torch"], "on cpu, torch takes fp32"),
        ("precision: int8", ["--precision", "fp32"], "Drop one of the two"),
        ("precision: int4", [], "unknown precision 'int4'"),
        ("activation: hard_swish", [], "hardswish"),
    ],
)
def test_what_cannot_run_is_refused_before_any_training(search, trained, line, options, message):
    assert message in words(search(*options, space=f"model: yolo11n\nimgsz: 64\n{line}", status=2).stderr)
    assert not trained


@pytest.mark.parametrize(("options", "offered"), [([], True), (["--precision", "fp32"], False)])
def test_init_offers_what_pays(nasyolo, shapes, trained, options, offered):
    """With the stand-ins, ReLU pays only in int8."""
    nasyolo("init", "--data", shapes, "--budget-ms", 2, "--out", "s.yaml", *options)
    [variant] = parse_space(Path("s.yaml").read_text()).variants
    expected = (("silu", "relu"), ("fp32", "int8")) if offered else ((None,), (None,))
    assert (variant.activations, variant.precisions) == expected
