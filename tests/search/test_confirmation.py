import random
import re
from pathlib import Path

import pytest
import simulate
import standins
from helpers import words
from standins import FormulaMeter, InlinePool

from nasyolo.executors import Failure
from nasyolo.latency import Cost
from nasyolo.latency.timing import Timing
from nasyolo.space import read_architecture
from nasyolo.training.job import JobResult

SPACE = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: [none, se, lka, cot]}\n"


def block(architecture):
    attention = (
        architecture.get("attention") if isinstance(architecture, dict) else architecture.to_dict().get("attention")
    )
    return next(iter(attention["neck.out.p3"])) if attention else "stock"


@pytest.fixture
def world(search, report, monkeypatch):
    """Searches where each block truly gains so much over stock's 40, and has so much luck in the search alone."""

    def run(*options, gains=(), luck=(), ms=(), noise=0.1, seeds=3):
        def outcome(self, job):
            name = block(job.architecture)
            error = random.Random(f"{name}{job.seed}").gauss(0, noise)
            gain = dict(gains).get(name, 0) + (dict(luck).get(name, 0) if job.segment else 5 * job.seed + error)
            return JobResult({"map": 40 + gain}, 1.0)

        monkeypatch.setattr(InlinePool, "outcome", outcome)
        monkeypatch.setattr(standins, "latency", lambda arch: dict(ms).get(block(arch), 2.0))
        text = words(search("--confirm", seeds, *options, space=SPACE).stdout)
        result = report()
        rows = {block(trial["architecture"]): trial for trial in result["trials"]}
        return block(result["trials"][result["best"]]["architecture"]), rows, text

    return run


def fresh_jobs():
    return [job for job in InlinePool.jobs if job.segment is None]


def test_a_lucky_top_score_does_not_become_best(world):
    best, rows, text = world(luck={"se": 30})
    assert best == "stock"
    assert re.match(r"Best: trial \d+ \(stock [^)]+\), \S+ mAP, \S+ ms\. Stock wins", text)
    assert rows["se"]["map"] == pytest.approx(50, abs=0.3)
    assert (rows["se"]["seeds"], rows["se"]["confirmed"], rows["se"]["verdict"]) == (3, True, "no_worse")
    assert rows["stock"]["verdict"] is None


def test_all_train_on_the_same_fresh_seeds_from_no_parent(world):
    world("--seed", 7, "--proxy-epochs", 5)
    runs = sorted((block(job.architecture), job.seed, job.epochs) for job in fresh_jobs())
    assert runs == [(name, seed, 10) for name in ("cot", "lka", "se", "stock") for seed in (8, 9, 10)]
    assert {job.seed for job in InlinePool.jobs if job.segment} == {7}


@pytest.mark.parametrize(
    ("gains", "ms", "expected"),
    [
        ({"se": 2, "lka": 3}, {"lka": 2.9, "cot": 1}, "lka"),
        ({"se": -0.3, "lka": -0.3, "cot": -4}, {"se": 1.8, "lka": 1.5, "cot": 1}, "lka"),
        ({}, {"se": 1.93}, "stock"),
        ({"se": 9}, {"se": 3.1}, "stock"),
    ],
)
def test_best_follows_the_contract(world, report, gains, ms, expected):
    assert world(gains=gains, ms=ms)[0] == expected
    assert block(read_architecture(Path(report()["study"], "best.yaml"))) == expected


def test_a_crippled_candidate_is_worse_and_last(world):
    rows = world(gains={"cot": -10})[1]
    assert rows["cot"]["verdict"] == "worse"
    assert rows["cot"]["difference_interval"][0] < -10 < rows["cot"]["difference_interval"][1]


def test_more_seeds_add_only_the_missing_runs_and_settle_an_unclear_finalist(world):
    setting = {"gains": {"se": 3, "lka": -9, "cot": -9}, "noise": 4}
    best, rows, text = world(**setting)
    needed = rows["se"]["seeds_needed"]
    assert (best, rows["se"]["verdict"]) == ("stock", "unclear")
    assert f"(`nasyolo confirm studies/space-shapes --seeds {needed}`); `nasyolo train {rows['se']['number']}`" in text
    InlinePool.jobs.clear()
    assert world(**setting, seeds=50)[0] == "se"
    assert sorted(job.seed for job in InlinePool.jobs) == sorted([*range(4, 51)] * 4)


def test_an_interrupted_confirmation_goes_on(world, search, nasyolo, monkeypatch):
    sound = InlinePool.outcome

    def outcome(self, job):
        if len(fresh_jobs()) == 7:
            raise KeyboardInterrupt
        return sound(self, job)

    with monkeypatch.context() as patch:
        patch.setattr(InlinePool, "outcome", outcome)
        search("--confirm", 3, space=SPACE, status=130)
    assert "not confirmed" in words(nasyolo("report").stdout)
    InlinePool.jobs.clear()
    search("--confirm", 3, space=SPACE)
    assert len(InlinePool.jobs) == 6


def test_runs_of_another_length_never_mix(world):
    world("--confirm-epochs", 4)
    rows = world("--confirm-epochs", 9, seeds=2)[1]
    assert {(row["epochs"], row["seeds"]) for row in rows.values()} == {(9, 2)}
    assert {(row["epochs"], row["seeds"]) for row in world(seeds=3)[1].values()} == {(9, 3)}


@pytest.mark.parametrize("seeds", [0, 1])
def test_without_two_seeds_best_is_the_top_score_and_says_so(world, seeds):
    best, rows, text = world(luck={"se": 3}, seeds=seeds)
    assert best == "se"
    assert "the top score within the budget, not confirmed" in text
    assert {(row["confirmed"], row["verdict"], row["map_interval"]) for row in rows.values()} == {(False, None, None)}


def test_a_finalist_that_fails_on_a_seed_cannot_win_on_the_others(search, report, monkeypatch):
    sound = InlinePool.outcome
    with monkeypatch.context() as patch:
        patch.setattr(
            InlinePool,
            "outcome",
            lambda self, job: Failure("diverged") if job.seed == 2 and job.architecture.attention else sound(self, job),
        )
        assert "failed on seed 2: diverged" in words(search("--confirm", 3, space=SPACE).stdout)
    assert report()["trials"][report()["best"]]["stock"]
    search("--confirm", 3, space=SPACE)
    assert report()["best_basis"] == "better"


def test_one_that_misses_the_budget_when_timed_again_is_not_best(world, monkeypatch):
    def again(self, architectures, reference):
        return [Cost(3.2 if block(arch) == "se" else 2.1, 4, 1, 1) for arch in architectures], Timing([], drift=0.4)

    monkeypatch.setattr(FormulaMeter, "measure_again", again)
    best, rows, text = world(gains={"se": 9, "lka": 2})
    assert (best, rows["lka"]["latency_ms"], rows["se"]["latency_ms"], rows["se"]["on_front"]) == (
        "lka",
        2.1,
        3.2,
        False,
    )
    assert "se" not in {block(job.architecture) for job in fresh_jobs()}
    assert "took 40% more time than at the start" in text


def test_a_noisy_first_timing_is_remembered(search, monkeypatch):
    sound = FormulaMeter.calibrate

    def calibrate(self, architectures):
        self.calibration_spread = 0.6
        return sound(self, architectures)

    with monkeypatch.context() as patch:
        patch.setattr(FormulaMeter, "calibrate", calibrate)
        search("--trials", 1)
    assert "when the study began: latency varied by 60%" in words(search("--trials", 2).stdout)


def test_the_baseline_is_the_stock_model_that_does_best_on_fresh_seeds(search, report, monkeypatch):
    def outcome(self, job):
        slow_starter = job.architecture.model == "yolox-nano" and job.architecture.imgsz.width == 96
        gain = (-9 if job.segment else 9) * slow_starter - 20 * (
            job.architecture.model == "yolox-nano" and not slow_starter
        )
        return JobResult({"map": standins.score(job.architecture) + gain + 20}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--confirm", 3, "--trials", 12, space=standins.SPACE.replace("yolo11n", "[yolo11n, yolox-nano]"))
    result = report()
    assert result["trials"][result["baseline"]]["architecture"] == {"model": "yolox-nano", "imgsz": 96}


def test_a_finalist_gets_no_credit_for_a_size_at_which_stock_was_unlucky(search, report, monkeypatch):
    def outcome(self, job):
        arch = job.architecture
        luck = {128: -2.5 * arch.is_stock, 96: 2 * arch.is_stock, 64: 3 * arch.is_stock}[arch.imgsz.width]
        return JobResult({"map": 40 + arch.imgsz.width / 32 + luck * bool(job.segment)}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--confirm", 3, budget=5, space=SPACE.replace("64", "[64, 96, 128]"))
    assert report()["trials"][report()["best"]]["architecture"] == {"model": "yolo11n", "imgsz": 128}


def test_a_block_gets_no_credit_where_the_smaller_stock_model_is_no_worse_too(search, report, monkeypatch):
    monkeypatch.setattr(standins, "score", lambda arch: 40 + (arch.imgsz.width == 96) * 0.5)
    assert search("--confirm", 3, "--trials", 20).stdout.splitlines()[0].endswith("Stock wins.")
    assert report()["trials"][report()["best"]]["architecture"] == {"model": "yolo11n", "imgsz": 64}


def test_recipes_that_would_give_the_same_runs_are_confirmed_once(search):
    search("--confirm", 2, space=SPACE + "train: {epochs: [200, 300]}")
    assert len({(job.architecture, job.seed) for job in fresh_jobs()}) == len(fresh_jobs()) == 8


@pytest.mark.parametrize("change", [["--confirm-epochs", 7], ["--trials", 30]])
def test_verdicts_stand_until_as_many_seeds_replace_them(search, report, monkeypatch, change):
    search("--confirm", 4, "--trials", 2)
    before, sound = report(), InlinePool.outcome

    def outcome(self, job):
        if job.seed == 4:
            raise KeyboardInterrupt
        return sound(self, job)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--confirm", 4, "--trials", 2, *change, status=130)
    then, now = (
        [(t["number"], t["seeds"], t["epochs"]) for t in r["trials"] if t["confirmed"]] for r in (before, report())
    )
    assert (then, before["best"]) == (now, report()["best"])


def test_stock_that_fails_on_one_seed_is_still_the_baseline(search, report, monkeypatch):
    def outcome(self, job):
        stock = job.architecture.is_stock
        return (
            Failure("killed")
            if stock and job.seed == 1
            else JobResult({"map": 40 + (-5 if job.segment else 5) * stock}, 1.0)
        )

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    search("--confirm", 3, space=SPACE)
    assert (report()["best_basis"], report()["trials"][report()["best"]]["seeds"]) == ("stock", 2)


def test_stock_that_failed_in_the_search_is_pointed_out_and_tried_again(search, report, monkeypatch):
    sound = InlinePool.outcome
    with monkeypatch.context() as patch:
        patch.setattr(
            InlinePool,
            "outcome",
            lambda self, job: (
                Failure("killed") if job.architecture.is_stock and job.segment.first else sound(self, job)
            ),
        )
        assert "Nothing is compared with stock yolo11n at 64 px" in words(search(space=SPACE).stdout)
    search("--confirm", 2, space=SPACE)
    assert report()["best_basis"] == "better"


def test_nothing_is_left_as_best_when_all_miss_the_budget_on_their_second_timing(search, monkeypatch):
    monkeypatch.setattr(
        FormulaMeter, "measure_again", lambda self, models, reference: ([Cost(9, 9, 1, 1)] * len(models), Timing([]))
    )
    assert "timed again" in search("--study", "s", space=SPACE, status=2).stderr
    assert not [*Path("s").glob("best.yaml"), *Path("s").glob("front/*")]


def test_a_fast_candidate_that_may_be_no_worse_gets_a_place(search, report, monkeypatch):
    monkeypatch.setattr(
        standins,
        "score",
        lambda arch: 40 + (arch.imgsz.width == 96) * 0.5 - 9 * (arch.imgsz.width == 64 and arch.is_stock),
    )
    search("--confirm", 3, "--trials", 20)
    result = report()
    assert result["best_basis"] == "no_worse"
    assert result["trials"][result["best"]]["architecture"]["imgsz"] == 64


@pytest.mark.parametrize(("limit", "epochs"), [("1h", 200), ("5m", 100)])
def test_time_is_set_aside_for_confirmation(search, report, monkeypatch, limit, epochs):
    """On a made-up clock, where a step takes 0.05 s."""
    clock, sound = [0.0], InlinePool.outcome

    def outcome(self, job):
        clock[0] += job.steps * 0.05
        return JobResult(sound(self, job).metrics, job.steps * 0.05)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("nasyolo.executors.local.seconds_per_step", lambda *arguments: 0.05)
    monkeypatch.setattr(InlinePool, "outcome", outcome)
    monkeypatch.setattr(standins, "latency", lambda arch: 2.0)
    space = "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se, lka]}"
    search("--confirm", 3, "--time", limit, "--workers", 1, space=space)
    best = report()["trials"][report()["best"]]
    assert (best["seeds"], best["epochs"]) == (3, epochs)
    assert clock[0] <= {"1h": 3600, "5m": 300}[limit]


def test_simulated_searches_seldom_call_noise_a_win_and_find_a_real_gain(tmp_path):
    options = simulate.prepare(tmp_path)
    nothing, gain = (simulate.tally(deviations, 25, options) for deviations in (0, 5))
    assert nothing["false win"] < 0.1 < 0.7 < nothing["false win, unconfirmed"]
    assert gain["found"] > 0.8
