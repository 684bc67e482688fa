import json
from pathlib import Path

import pytest
import standins
from helpers import architecture, write
from standins import InlinePool, latency

from nasyolo.executors import Failure
from nasyolo.space import architecture_from_dict, read_architecture
from nasyolo.training.pruning.cost import USUAL_PRICES
from nasyolo.training.pruning.selection import smallest_table

SPACE = "model: yolo11n\nimgsz: [96, 128]\nprune: [none, fit]\n"


@pytest.fixture(autouse=True)
def usual_prices(monkeypatch):
    monkeypatch.setattr("nasyolo.search.pruned_trials.fit_prices", lambda *arguments: USUAL_PRICES)


def pruned(report):
    return [trial for trial in report()["trials"] if "channels" in trial["architecture"]]


def runs():
    return [job for job in InlinePool.jobs if job.goal]


def test_fit_ends_just_within_the_budget_and_is_confirmed_as_an_ordinary_architecture(search, report, nasyolo):
    assert "Better than stock" in search("--confirm", 2, space=SPACE).stdout
    best = read_architecture(next(Path("studies").glob("*/best.yaml")))
    assert (best.imgsz.width, best.prune) == (128, None)
    assert 0.9 * 3 <= max(trial["latency_ms"] for trial in pruned(report)) <= 3
    assert all(t["latency_ms"] == latency(architecture_from_dict(t["architecture"])) for t in pruned(report))
    fresh = [job for job in InlinePool.jobs if job.architecture.shape == best.shape and job.seed]
    assert [(job.seed, job.segment, job.goal) for job in fresh] == [(1, None, None), (2, None, None)]
    width = best.layout.groups["backbone.p4"]
    assert f"backbone.p4: {width} of 128 channels" in nasyolo("report", "--format", "html").stdout
    assert not list(Path("studies").glob("*/.checkpoints/pruning*"))


def test_one_run_gives_every_size(search, report):
    search("--trials", 1, space="model: yolo11n\nimgsz: 96\nprune: [0.8, 0.7, 0.6, 0.5, 0.4]")
    [run], shares = runs(), [trial["latency_ms"] / trial["unpruned_ms"] for trial in pruned(report)]
    assert 0.35 < run.goal.share <= 0.4
    assert all(0.88 * asked <= share <= asked for share, asked in zip(shares, [0.8, 0.7, 0.6, 0.5, 0.4], strict=True))
    branches = [job for job in InlinePool.jobs if job.architecture.is_pruned and not job.segment.resume]
    assert [job.segment.inherit for job in branches] == [run.segment.save] * 5
    # Each goes on from the step of its own snapshot, so all are scored after the same number of steps.
    firsts, lasts = zip(*((job.segment.first, job.segment.last) for job in branches), strict=True)
    assert (list(firsts), len(set(firsts)), len(set(lasts))) == (sorted(firsts), 5, 1)


@pytest.mark.parametrize("after", [1, 2, 3])
def test_an_interrupted_search_repeats_no_run(search, report, monkeypatch, after):
    monkeypatch.setattr(InlinePool, "interrupt_after", after)
    search(space=SPACE, status=130)
    monkeypatch.setattr(InlinePool, "interrupt_after", None)
    search(space=SPACE)
    assert (len(runs()), len(pruned(report)), report()["pending"]) == (2, 4, 0)


def test_a_budget_below_the_smallest_network_names_its_latency(search, trained):
    stock = architecture("model: yolo11n\nimgsz: 96")
    message = " ".join(search(space=SPACE, budget=0.2, status=2).stderr.split())
    assert f"takes {latency(stock.with_channels(smallest_table(stock))):.2f} ms" in message
    assert not trained


def test_pruning_reaches_a_budget_that_no_stock_model_fits(search, report):
    search(space=SPACE, budget=1.5)
    assert report()["trials"][report()["best"]] in pruned(report)


def test_shares_out_of_reach_are_not_trained(search, report):
    search(space="model: yolo11n\nimgsz: [64, 128]\nprune: [0.05, 0.5, 0.9]")
    large = [trial for trial in report()["trials"] if trial["architecture"]["imgsz"] == 128 and not trial["stock"]]
    assert [trial["state"] for trial in large] == ["failed", "complete", "over_budget"]
    assert "its smallest network takes" in large[0]["error"]


def test_a_failed_run_fails_its_own_trials_only(search, report, monkeypatch):
    outcome = InlinePool.outcome

    def failing(self, job):
        return Failure("it diverged") if job.goal and job.architecture.imgsz.width == 128 else outcome(self, job)

    monkeypatch.setattr(InlinePool, "outcome", failing)
    search(space=SPACE)
    assert [trial["error"] for trial in report()["trials"] if trial["error"]] == ["in its pruning run, it diverged"] * 2
    assert len(pruned(report)) == 2


def test_an_ablation_takes_tables_and_no_prune(nasyolo, shapes, trained):
    options = "--data", shapes, "--weights", "none", "--seeds", 2
    assert "no one latency" in " ".join(nasyolo("ablate", write("a.yaml", SPACE), *options, status=2).stderr.split())
    nasyolo("ablate", write("a.yaml", "model: yolo11n\nimgsz: 64\nchannels: [none, {backbone.p3: 32}]"), *options)
    assert sorted(form.layout.groups["backbone.p3"] for form in trained) == [32, 32, 128, 128]


def test_a_real_search_delivers_the_network_that_it_reported(nasyolo, shapes, report, monkeypatch):
    monkeypatch.setattr("nasyolo.latency.meters.Meter", standins.FormulaMeter)
    space = write("a.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.5\nlevels: p3-p4\nprune: [0.8, 0.6]")
    options = "--data", shapes, "--weights", "none", "--proxy-epochs", 6, "--confirm", 0, "--workers", 1
    nasyolo("search", space, "--budget-ms", 0.9, *options, "--device", "cpu")
    assert [trial["state"] for trial in pruned(report)] == ["complete"] * 2
    metrics = json.loads(nasyolo("train", "best", "--epochs", 1, "--json").stdout)
    delivered = read_architecture(Path(metrics["folder"], "architecture.yaml"))
    assert latency(delivered) == report()["trials"][report()["best"]]["latency_ms"]


def test_networks_that_are_too_slow_are_pruned_before_those_that_fit(search):
    search("--trials", 3, space="model: yolo11n\nimgsz: [64, 96, 128, 160]\nlevels: [p3-p5, p3-p4]\nprune: fit")
    assert [latency(run.architecture) > 3 for run in runs()] == [True] * 3
