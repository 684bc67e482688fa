"""Searching shapes, with the stand-ins."""

import json
import math
import random
from pathlib import Path

import pytest
import standins
from helpers import ROOT, architecture, words, write
from PIL import Image

from nasyolo.search import SAMPLERS
from nasyolo.search.sampling.latency_model import predict_latencies
from nasyolo.search.sampling.proposer import MUTATIONS, RANDOM_POOL
from nasyolo.space import Size, parse_space, read_architecture, read_space

SPACE = """
model: yolo11n
imgsz: [64, 96, 128, 160, 192, 256, 320]
levels: [p3-p5, p3-p4, p2-p4]
width: [0.25, 0.5, 0.75, 1]
head_width: [0.5, 1]
attention: {neck.out.*: [none, se]}
"""


def with_shape(arch):
    """Pixels count for much, and width for little until it is a quarter."""
    return 20 * math.log2(arch.imgsz.width) + 3 * arch.shape.width - 30 * (arch.shape.width < 0.5)


def test_it_finds_the_best_shape_at_a_size_where_stock_does_not_fit(search, nasyolo, trained, report, monkeypatch):
    monkeypatch.setattr(
        "nasyolo.search.sampling.proposer.RANDOM_POOL", RANDOM_POOL
    )  # the whole pool, which the stand-ins shrink
    monkeypatch.setattr("nasyolo.search.sampling.proposer.MUTATIONS", MUTATIONS)
    monkeypatch.setattr(standins, "score", with_shape)
    result = search("--trials", 20 + 1, space=SPACE)  # one goes to the probe of SE
    fitting = [arch for _, arch in parse_space(SPACE) if standins.latency(arch) <= 3]
    trials = report()["trials"]
    assert trials[report()["best"]]["map"] == max(map(with_shape, fitting))
    assert max(arch.imgsz.width for arch in trained if arch.is_stock) == 96
    assert max(map(standins.latency, trained)) <= 3
    assert sum(trial["state"] == "over_budget" for trial in trials) < 12
    assert read_architecture(Path(report()["study"], "best.yaml")).shape.width == 0.5
    assert "width 0.5" in words(result.stdout)
    details = words(nasyolo("report", "--format", "details").stdout)
    assert all(part in details for part in ("per doubled pixels", "per halved width"))
    assert not any("p5" in effect["name"] or "p2" in effect["name"] for effect in report()["effects"])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_sampler_trains_new_candidates_within_the_budget(search, trained, sampler):
    search("--trials", 12, "--sampler", sampler, space=SPACE)
    candidates = [arch for arch in trained if not arch.is_stock]
    assert len(candidates) == len({arch.identity for arch in candidates}) == 12
    assert max(map(standins.latency, candidates)) <= 3


def test_a_shape_may_fit_where_no_stock_model_does(search, report):
    search("--trials", 4, space=SPACE, budget=0.5)
    assert report()["best_basis"] == "no_stock"
    assert report()["trials"][report()["best"]]["latency_ms"] <= 0.5


def test_rect_follows_the_data_and_the_search_resumes(search, trained, report, nasyolo):
    for split in ("train", "val"):
        write(f"wide/labels/{split}/a.txt", "0 0.5 0.5 0.1 0.2\n")
        write(f"wide/images/{split}/.keep", "")
        Image.new("RGB", (200, 100), "red" if split == "val" else "blue").save(f"wide/images/{split}/a.png")
    write("wide/data.yaml", "train: images/train\nval: images/val\nnames: [a]\n")
    for trials in (1, 2):
        search(
            "--trials",
            trials,
            space="model: yolo11n\nimgsz: 128\nrect: [no, yes]\nwidth: [0.5, 1]",
            data="wide",
            budget=9,
        )
    assert sorted((arch.imgsz, arch.is_stock) for arch in trained) == [
        (size, stock) for size in (Size(64, 128), Size(128, 128)) for stock in (False, True)
    ]
    checked = json.loads(nasyolo("check", "--data", "wide", "--json").stdout)["data"]["statistics"]
    assert (checked["aspect"], checked["long_side"]) == (2, 200)
    assert checked["object_sizes"]["50"] == pytest.approx(20 / 200)


def test_latency_is_learnt_from_a_few_timings():
    draws, space = random.Random(0), read_space(ROOT / "spaces/edge.yaml").fitted(1)
    drawn = [space.pick(lambda name, options: draws.randrange(len(options)))[1] for _ in range(140)]

    def truth(arch):
        fixed = 0.3 + 0.05 * len(arch.attention)
        return fixed + standins.latency(architecture(arch.to_yaml().split("attention")[0])) * (1 + ("11" in arch.model))

    predicted, _ = predict_latencies([(arch, truth(arch)) for arch in drawn[:40]], drawn[40:])
    errors = [abs(math.log(ms / truth(arch))) for arch, ms in zip(drawn[40:], predicted, strict=True)]
    assert sorted(errors)[50] < 0.2


def test_an_ablation_has_a_column_for_each_part_of_the_shape(nasyolo, trained, shapes):
    space = write("a.yaml", "model: yolo11n\nimgsz: 64\nlevels: [p3-p5, p3-p4]\nwidth: [1, 0.5]")
    text = nasyolo("ablate", space, "--data", shapes, "--weights", "none", "--format", "markdown").stdout
    assert "| row | levels | width |" in words(text)
    assert "| 3 | p3-p4 | 0.5 |" in words(text)


def test_sites_that_vary_together_go_by_their_pattern(nasyolo, trained, shapes):
    space = write(
        "a.yaml",
        "model: yolo11n\nimgsz: 64\nattention: {neck.out.*: [none, se], neck.in.p3: [none, se]}\ntied: [neck.out.*]",
    )
    assert " neck.out.* " in nasyolo("ablate", space, "--data", shapes, "--weights", "none").stdout


def test_a_network_that_two_scales_build_is_the_one_that_keeps_its_weights():
    space = parse_space("model: [yolo11s, yolo11n]\nwidth: [0.5, 1]")
    assert {arch.layout.name for _, arch in space} == {"yolo11s", "yolo11n", "yolo11n (width 0.5)"}


def test_a_slim_shape_of_a_larger_model_may_be_all_that_fits(search, trained, monkeypatch):
    latency = standins.latency
    monkeypatch.setattr(standins, "latency", lambda arch: latency(arch) * (3 if arch.model == "yolo11s" else 1))
    search(space="imgsz: 64\nvariants: {a: {model: yolo11n}, b: {model: yolo11s, width: 0.25}}", budget=0.5)
    assert [arch.layout.name for arch in trained if not arch.is_stock] == ["yolo11s (width 0.25)"]


def test_only_a_timing_rules_a_candidate_out(search, trained, monkeypatch):
    monkeypatch.setattr(standins, "latency", lambda arch: 1 + 5 * any("21" not in str(b) for _, b in arch.attention))
    blocks = "attention: {neck.out.*: {lka: {kernel: [5, 7, 9, 11, 13, 15, 17, 21]}}}"
    search(space=f"model: yolo11n\nimgsz: 64\n{blocks}\ntied: [neck.out.*]")
    assert sorted(len(arch.attention) for arch in trained) == [0, 3]


def test_a_shape_repeats_half_its_parents_steps_and_a_new_level_all_of_them(search, trained):
    search(space="model: yolo11n\nimgsz: 64\nlevels: [p3-p5, p3-p4, p2-p4]")
    segments = {
        str(job.architecture.shape.levels): job.segment for job in standins.InlinePool.jobs if job.segment.fork < 220
    }
    assert {levels: (segment.first, bool(segment.inherit)) for levels, segment in segments.items()} == {
        "p3-p5": (180, True),
        "p3-p4": (90, True),
        "p2-p4": (0, False),
    }
