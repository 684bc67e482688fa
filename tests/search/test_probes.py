"""A block that needs many steps before it helps must be found, or else the answer must say that it is open."""

import re

import pytest
import standins
from helpers import words
from standins import InlinePool

from nasyolo.space.describe import describe
from nasyolo.training.job import JobResult

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, {se: {reduction: [4, 16]}}, lka, cot]}\n"


def steps_with_blocks(job):
    """The steps that the job's own blocks have had, with those before its checkpoint."""
    segment = job.segment
    return job.schedule.last - (round(0.6 * segment.whole) if segment and segment.inherit else 0)


@pytest.fixture
def late_bloomer(monkeypatch):
    """SE at P3 gains this much, but only after 200 steps."""

    def plant(gain):
        def outcome(self, job):
            block = dict(job.architecture.attention).get("neck.out.p3")
            has_learnt = bool(block) and block.name == "se" and steps_with_blocks(job) >= 200
            return JobResult({"map": 50 + gain * has_learnt + len(self.jobs) % 3 / 10}, 0.01 * job.steps)

        monkeypatch.setattr(InlinePool, "outcome", outcome)

    return plant


@pytest.mark.parametrize(("gain", "sampler"), [(46, "nasyolo"), (3, "nasyolo"), (3, "random")])
def test_a_block_that_learns_late_wins_and_is_named(search, report, late_bloomer, gain, sampler):
    late_bloomer(gain)
    assert "Better than stock." in search("--confirm", 3, "--trials", 12, "--sampler", sampler, space=SPACE).stdout
    result = report()
    assert "se" in result["trials"][result["best"]]["architecture"]["attention"]["neck.out.p3"]
    first = result["effects"][0]
    assert (first["kind"], "SE" in first["name"]) == ("confirmed", True)
    assert first["score"]["low"] < gain < first["score"]["high"]


@pytest.mark.parametrize("gain", [0, 20])
def test_only_a_kind_that_showed_a_gain_gives_up_the_parent(search, late_bloomer, gain):
    late_bloomer(gain)
    search("--trials", 20, space=SPACE)
    screenings = [job for job in InlinePool.jobs if job.architecture.attention and not job.segment.resume]
    alone = [job.architecture for job in screenings if not job.segment.inherit]
    probes, later = alone[:3], alone[3:]
    assert sorted((*form.block_names, len(form.attention)) for form in probes) == [("cot", 3), ("lka", 3), ("se", 3)]
    assert {str(block) for form in probes for _, block in form.attention} >= {"SE (reduction 4)"}
    assert {"se" in form.block_names for form in later} == ({True} if gain else set())


def test_stock_wins_once_every_kind_has_had_its_chance(search, report, late_bloomer):
    late_bloomer(0)
    assert "Stock wins." in search("--confirm", 3, "--trials", 6, space=SPACE).stdout
    assert report()["not_settled"] is None


@pytest.mark.parametrize(
    ("options", "untried", "advice"),
    [(["--trials", 1], ["lka", "cot"], "--trials"), (["--proxy-epochs", 20], ["se", "lka", "cot"], "--proxy-epochs")],
)
def test_stock_does_not_win_over_blocks_that_had_no_chance(search, report, late_bloomer, options, untried, advice):
    late_bloomer(0)
    text = words(search("--confirm", 3, "--confirm-epochs", 100, *options, space=SPACE).stdout)
    assert "Stock wins" not in text
    assert re.search(rf"Not settled\..*LKA, CoT had too few steps to show a gain\. [^.]*{advice}", text)
    assert set(report()["not_settled"]["untried"]) <= set(untried)
    assert not [effect for effect in report()["effects"] if effect["kind"] == "block"]


def test_a_kind_that_never_fits_leaves_no_doubt(search, report, late_bloomer, monkeypatch):
    late_bloomer(0)
    monkeypatch.setattr(standins, "latency", lambda form: 1 + 9 * ("cot" in form.block_names))
    assert "Stock wins." in search("--confirm", 3, "--trials", 8, space=SPACE).stdout


def test_a_lighter_form_stands_in_for_a_probe_that_is_too_slow(search, late_bloomer, monkeypatch):
    late_bloomer(46)
    monkeypatch.setattr(standins, "latency", lambda form: 1 + 9 * ("reduction 4" in describe(form)))
    space = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, {se: {reduction: [4, 16]}}]}"
    assert "Better than stock." in search("--confirm", 3, space=space).stdout


def test_a_short_confirmation_says_what_would_settle_it_and_that_does(search, nasyolo, report, late_bloomer):
    late_bloomer(46)
    text = words(search("--confirm", 2, "--confirm-epochs", 20, "--trials", 3, space=SPACE).stdout)
    assert "Not settled." in text
    # Four models on two seeds, for 600 steps of 0.01 s.
    assert report()["not_settled"] == {"epochs": 200, "rising": [], "untried": [], "seconds": pytest.approx(48)}
    command = re.search(r"`nasyolo (confirm [^`]*--epochs 200)`", text)[1]
    assert "Better than stock." in nasyolo(*command.split()).stdout


def test_a_finalist_that_is_catching_up_leaves_the_answer_open(search, report, monkeypatch):
    def outcome(self, job):
        gap = -3000 / job.schedule.last + 4 if job.architecture.attention else 0
        return JobResult({"map": 50 + gap + len(self.jobs) % 3 / 10}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    space = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se]}"
    assert "was still gaining" in words(search("--confirm", 3, "--epochs", 500, space=space).stdout)
    assert report()["not_settled"]["epochs"] == 400


def test_a_finalist_that_has_stopped_catching_up_settles_it(search, nasyolo, report, monkeypatch):
    def outcome(self, job):
        gap = (-4 if job.segment else -1.5) * bool(job.architecture.attention)
        return JobResult({"map": 50 + gap + len(self.jobs) % 3 / 100}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--confirm", 3, "--epochs", 1600, space="model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se]}")
    assert "Stock wins." in nasyolo("confirm", "--epochs", report()["not_settled"]["epochs"]).stdout


def test_probes_go_on_the_model_that_scores_best(search, monkeypatch):
    monkeypatch.setattr(standins, "latency", lambda form: 1 + ("yolox" in form.model))
    monkeypatch.setattr(standins, "score", lambda form: 40 - 10 * ("yolox" in form.model))
    search("--trials", 14, space=SPACE.replace("yolo11n", "[yolox-nano, yolo11n]"))
    probes = [job.architecture for job in InlinePool.jobs if job.architecture.attention and not job.segment.first]
    assert [form.model for form in probes] == ["yolo11n"] * 3


def test_a_candidate_of_the_opening_can_come_again_as_a_probe(search, late_bloomer):
    late_bloomer(46)
    space = "model: yolo11n\nimgsz: 64\nwidth: [0.5, 1.0]\nattention: {neck.out.p3: [none, se, lka]}"
    assert "Better than stock." in search("--confirm", 3, space=space).stdout


def test_the_plan_counts_probes_only_where_trials_are_long_enough_for_them(search):
    long, short = (words(search("--dry-run", *more, space=SPACE).output) for more in ([], ["--proxy-epochs", 2]))
    assert ("Probes and the best third" in long, "Probes" in short) == (True, False)
