from dataclasses import replace
from pathlib import Path

import pytest
import standins
import torch
from helpers import architecture, words
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from standins import InlinePool

from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.executors import Failure
from nasyolo.search.rungs import Rungs, nearest_to_front, shortfalls
from nasyolo.space import Recipe
from nasyolo.training.job import Job, JobResult, run_job, starting_network


@given(st.integers(1, 100_000))
def test_the_segments_join_up_at_any_length(whole):
    rungs, shape, file = Rungs(), (Recipe(), whole), Path("file")
    parent, screening = rungs.parent(*shape, file), rungs.screening(*shape, file, file)
    promotion = rungs.promotion(*shape, file, file)
    assert 0 <= screening.first < screening.fork <= screening.last <= promotion.last == whole
    assert whole < 3 or (parent.fork, screening.fork) == (screening.first, promotion.first)
    assert rungs.promotion(*shape, file, None).first == screening.first
    if whole > 200:
        assert parent.rate(parent.fork - 1) == screening.rate(screening.fork - 1) == 1
        assert max(segment.rate(segment.last - 1) for segment in (screening, promotion)) < 0.1


@given(st.lists(st.tuples(st.floats(0.5, 20), st.integers(0, 100)), min_size=1, max_size=30, unique_by=lambda p: p[1]))
def test_whatever_leads_at_its_latency_is_promoted(points):
    latencies, scores = zip(*points, strict=True)
    chosen = nearest_to_front(shortfalls(latencies, scores), scores, least=1)
    leaders = {i for i, (ms, score) in enumerate(points) if not any(m <= 1.05 * ms and s > score for m, s in points)}
    assert leaders <= set(chosen)
    assert len(chosen) == max(len(leaders), -(-len(points) // 3))


def test_small_models_are_not_culled_for_being_small(search, report):
    search("--trials", 24, "--proxy-epochs", 50, "--study", "s")
    trials = [trial for trial in report()["trials"] if trial["state"] != "over_budget"]
    complete, stopped = ([t for t in trials if t["state"] == state] for state in ("complete", "stopped"))
    assert len(stopped) > 8
    assert min(t["map"] for t in complete if not t["stock"]) < max(t["map"] for t in stopped)
    assert not any(trial["stock"] or trial["on_front"] for trial in stopped)
    assert ({t["epochs"] for t in complete}, {t["epochs"] for t in stopped}) == ({50}, {37})
    promotion = [job for job in InlinePool.jobs if job.segment.last == job.segment.whole]
    assert sum(bool(job.segment.resume) for job in promotion) == len(complete)
    assert len(list(Path("s/.checkpoints").iterdir())) == 1


def test_each_model_and_recipe_has_one_parent_and_its_failure_spares_the_others(search, report, monkeypatch):
    sound = InlinePool.outcome
    monkeypatch.setattr(
        InlinePool,
        "outcome",
        lambda self, job: Failure("diverged") if job.architecture.recipe.lr else sound(self, job),
    )
    search("--trials", 14, space=standins.SPACE + "train: [{lr: 5}, {batch: 8}]")
    parents = [job.architecture for job in InlinePool.jobs if job.segment.last == job.segment.fork]
    assert {(arch.imgsz.width, arch.is_stock) for arch in parents} == {(96, True)}
    assert sum(arch.recipe.lr is None for arch in parents) == 1
    for trial in (trial for trial in report()["trials"] if trial["state"] != "over_budget"):
        assert bool(trial["error"]) == ("lr" in trial["architecture"]["train"])
    assert "in its stock parent, diverged" in {trial["error"] for trial in report()["trials"]}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_real_segments_hand_their_weights_on_and_repeat_themselves(shapes, device):
    child = architecture(
        "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: lka}\nrepvgg: {backbone.p3: true}\ntrain: {batch: 8}"
    )
    data = TrainingData.decoded(read_dataset(shapes), child.imgsz, Path("cache"))
    job = Job(architecture=child.with_epochs(14), data=data, weights=None, seed=0, device=torch.device(device))
    rungs, shape, parent, checkpoint = Rungs(), (child.recipe, job.steps), Path("parent"), Path("own")
    run_job(replace(job, architecture=job.architecture.stock(), segment=rungs.parent(*shape, parent)))
    screening = replace(job, segment=rungs.screening(*shape, parent, checkpoint))
    other_seed, first, again = (run_job(replace(screening, seed=seed)).metrics["map"] for seed in (1, 0, 0))
    assert first > 15
    assert device != "cpu" or first == again != other_seed
    promotion = replace(job, segment=rungs.promotion(*shape, parent, checkpoint))
    for segment, file in ((screening, parent), (promotion, checkpoint)):
        state = starting_network(segment).state_dict()
        assert all(torch.equal(state[name], tensor) for name, tensor in load_file(file).items())
    assert run_job(promotion).metrics["map"] > first


@pytest.mark.parametrize(
    "change", ["start: published\nattention: {neck.out.p3: se}", "attention: {inside.neck.td3: {cot: {replace: true}}}"]
)
def test_a_candidate_that_would_upset_a_parent_trains_from_the_start(search, change):
    search(space=f"model: yolo11n\nimgsz: 64\n{change}")
    stock, changed = (
        next(
            job.segment
            for job in InlinePool.jobs
            if job.architecture.is_stock == wanted and job.segment.last > job.segment.fork
        )
        for wanted in (True, False)
    )
    assert (changed.first, changed.inherit, changed.last) == (0, None, stock.last)
    assert stock.inherit


def test_a_crippled_candidate_ranks_last_with_real_trainings(search, report, monkeypatch):
    monkeypatch.setattr(InlinePool, "outcome", lambda self, job: run_job(job))
    space = """
    model: yolo11n
    imgsz: 64
    variants:
      sound: {attention: {neck.out.p3: lka}}
      crippled: {attention: {neck.out.p3: se}, train: {lr: 0.0000001}}
    """
    search("--batch", 8, "--proxy-epochs", 2, "--workers", 1, space=space)
    scores = {trial["variant"]: trial["map"] for trial in report()["trials"] if not trial["stock"]}
    assert scores["sound"] > 5 > 1 > scores["crippled"]


def test_what_mattered_recovers_planted_effects(search, report, nasyolo, monkeypatch):
    def outcome(self, job):
        arch = job.architecture
        gain = 2 * sum(block.name == "lka" for _, block in arch.attention) - 7 * (arch.imgsz.width == 64)
        return JobResult({"map": 40 + gain + (len(self.jobs) % 3 - 1) / 5}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    monkeypatch.setattr(standins, "latency", lambda arch: arch.imgsz.width / 48 * 1.1 ** len(arch.attention))
    search("--trials", 40, space=standins.SPACE.replace(", 128, 160", ""))
    effects = {effect["name"]: effect for effect in report()["effects"]}
    assert effects.keys() == {"SE", "LKA", "CoT", "64 px", "neck.out.p3", "neck.out.p4", "neck.out.p5"}
    for name, score, percent in (("LKA", 2, 10), ("SE", 0, 10), ("64 px", -7, -100 / 3)):
        assert effects[name]["score"]["low"] < score < effects[name]["score"]["high"] < score + 1.5
        assert effects[name]["latency"]["value"] == pytest.approx(percent)
    assert "What mattered" in words(nasyolo("report", "--format", "details").stdout)


def test_too_few_trials_give_no_effects(search, report):
    search("--trials", 2)
    assert not report()["effects"]
