"""The short terminal report starts with the answer and fits one screen. `details` holds the rest."""

import re

import pytest
import standins
from helpers import words, write
from standins import FormulaMeter, InlinePool

from nasyolo.executors import Failure
from nasyolo.latency.timing import Timing
from nasyolo.training.job import JobResult

ONE_SITE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se, lka]}\n"


def screen(result):
    """Return the lines of a report, after checking that they fit 40 lines of 80 columns."""
    lines = result.stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 80, result.stdout
    return [line.rstrip() for line in lines]


def listed(text):
    """Return the trial numbers in a report's tables."""
    return {int(number) for number in re.findall(r"^\S (\d+) +yolo", text, re.MULTILINE)}


@pytest.fixture
def ablate(nasyolo, shapes, trained):
    def run(space, *options):
        return nasyolo("ablate", write("space.yaml", space), "--data", shapes, "--weights", "none", *options)

    return run


def test_a_confirmed_search_fits_one_screen_and_the_details_hold_the_rest(search, nasyolo, report):
    result = search("--trials", 24, "--confirm", 3)
    lines, summary = screen(result), report()
    answer = "(changed yolo11n at 96 px), 26.0 mAP, 2.85 ms. Better than stock."
    assert lines[0] == f"Best: trial {summary['best']} {answer}"
    assert all(part in words(result.stdout) for part in ("┊ budget", "under 20 validation boxes"))
    assert lines[-2:] == ["Next: nasyolo train best", "More: nasyolo report --format details studies/space-shapes"]

    details = nasyolo(*lines[-1].split()[2:]).stdout
    assert details.startswith(lines[0]) and max(map(len, details.splitlines())) <= 80
    assert all(part in details for part in ("What mattered", "GFLOPs", "p95", "┊ budget", "Confirmation", "Trials"))
    assert listed(details) == {trial["number"] for trial in summary["trials"]}
    shown, ranked = listed(result.stdout), listed(details.partition("What mattered")[0])
    assert {summary["best"], summary["baseline"]} <= shown < ranked
    assert f"... and {len(ranked - shown)} more" in lines


@pytest.mark.parametrize(
    ("seeds", "gain", "ms", "answer"),
    [
        (3, -2, 2.5, "(stock yolo11n at 64 px), 40.0 mAP, 2.00 ms. Stock wins."),
        (3, -0.2, 1.5, "(changed yolo11n), 39.8 mAP, 1.50 ms. Faster than stock, no worse."),
        (0, 2, 2.5, "(changed yolo11n at 64 px), 42.0 mAP, 2.50 ms. Not confirmed."),
    ],
)
def test_the_first_line_gives_the_verdict(search, report, monkeypatch, seeds, gain, ms, answer):
    monkeypatch.setattr(standins, "score", lambda architecture: 40 if architecture.is_stock else 40 + gain)
    monkeypatch.setattr(standins, "latency", lambda architecture: 2.0 if architecture.is_stock else ms)
    lines = screen(search("--confirm", seeds, space=ONE_SITE))
    assert lines[0] == f"Best: trial {report()['best']} {answer}"


def test_the_first_line_says_when_stock_had_no_rival_or_does_not_fit(search, monkeypatch):
    monkeypatch.setattr(standins, "score", lambda architecture: 17.0)
    assert screen(search("--confirm", 2, space="model: yolo11n\nimgsz: [64, 96]"))[0].endswith(
        "Only stock was trained."
    )
    monkeypatch.setattr(standins, "latency", lambda architecture: 4.0 if architecture.is_stock else 2.0)
    space = ONE_SITE.replace("none, ", "")
    assert screen(search("--confirm", 2, space=space))[0].endswith("17.0 mAP, 2.00 ms. No stock to compare.")


def test_the_first_line_flags_a_demo(search):
    assert screen(search("--confirm", 2, space=ONE_SITE, data=None))[0].startswith("DEMO. Best: trial")


@pytest.mark.parametrize(("finished", "answer"), [(0, "No trial within the budget"), (2, "Best: trial 1")])
def test_the_first_line_flags_an_unfinished_search(search, nasyolo, monkeypatch, finished, answer):
    monkeypatch.setattr(InlinePool, "interrupt_after", finished)
    search(space=ONE_SITE, status=130)
    lines = screen(nasyolo("report"))
    assert lines[0].startswith(f"Not final. {answer}")
    assert "Repeat its command" in lines[1] and not any(line.startswith("Next") for line in lines)


def test_cautions_take_the_place_of_the_plot(search, report, monkeypatch):
    def measure_again(self, architectures, reference):
        return self.calibrate(architectures), Timing([[[1.0], [1.5], [2.0]]], drift=0.4)

    def outcome(self, job):
        reason = " ".join(["diverged"] * 24)  # long enough for the cautions to fill half the screen
        return Failure(reason) if job.seed == 2 and not job.architecture.is_stock else sound(self, job)

    sound = InlinePool.outcome
    monkeypatch.setattr(FormulaMeter, "measure_again", measure_again)
    monkeypatch.setattr(InlinePool, "outcome", outcome)
    text = " ".join(screen(search("--trials", 8, "--confirm", 3)))
    assert len(cautions := report()["cautions"]) == 6
    assert all(caution in words(text) for caution in cautions)
    assert "baseline" in text and "┊" not in text


def test_a_long_ablation_is_cut_to_its_top_rows_and_the_baseline(ablate, nasyolo):
    result = ablate("model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, lka]}", "--seeds", 2)
    lines = screen(result)
    assert lines[0] == "Top: row 13 (changed yolo11n), 19.0 mAP, 1.90 ms. Above the baseline."
    assert lines[-2] == "Next: nasyolo train 13"
    shown = [line for line in lines if "±" in line and "Mean" not in line]
    assert f"... and {27 - len(shown)} more" in lines
    assert "baseline" in shown[0] and sum("19.0 ±" in line for line in shown) == 8
    assert len(re.findall(r"\d ± \d", nasyolo("report", "--format", "details").stdout)) == 27


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [([3, -1], "Its lead may be noise."), ([3], "Not confirmed."), ([-1, -2], "It is the baseline.")],
)
def test_an_ablation_does_not_call_noise_a_gain(ablate, monkeypatch, gains, verdict):
    def outcome(self, job):
        return JobResult({"map": 40.0 + (0 if job.architecture.is_stock else gains[job.seed])}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    assert screen(ablate(ONE_SITE, "--seeds", len(gains)))[0].endswith(verdict)
