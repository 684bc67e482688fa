import re
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, write
from scipy import stats
from standins import InlinePool, score

from nasyolo.executors import Failure
from nasyolo.space import read_architecture
from nasyolo.training.job import JobResult

SPACE = """
model: yolox-nano
imgsz: 64
variants:
  "a|b_50%": {attention: {neck.fuse.*: lka}}
  stock: {}
train: [{optimizer: sgd, epochs: 7}, {optimizer: adamw, epochs: 7}]
"""


def noisy(architecture, seed):
    return score(architecture) + 5 * seed + (seed**2 if architecture.recipe.optimizer == "adamw" else 0) / 4


@pytest.fixture
def jobs(trained, monkeypatch):
    seen = []

    def outcome(self, job):
        seen.append(job)
        value = noisy(job.architecture, job.seed)
        return JobResult({"map": value, "map50": 2 * value, "recall_small": 9.0, "per_class": {"[red]": 1.0}}, 1.0)

    monkeypatch.setattr(InlinePool, "outcome", outcome)
    return seen


@pytest.fixture
def ablate(nasyolo, shapes, jobs):
    def run(*options, space=SPACE, status=0):
        return nasyolo(
            "ablate", write("space.yaml", space), "--data", shapes, "--weights", "none", *options, status=status
        )

    return run


def test_every_row_runs_on_the_same_seeds_at_full_length(ablate, jobs):
    ablate("--seed", 5)
    assert len({job.architecture for job in jobs}) == 4
    assert [(job.seed, job.epochs) for job in jobs] == [(seed, 7) for seed in (5, 6, 7) for _ in range(4)]


def test_intervals_are_students_and_paired(ablate, report):
    ablate()
    result = report()
    assert (result["baseline"], result["best"]) == (2, None)
    rows = [read_architecture(Path(result["study"], f"rows/row{number}.yaml")) for number in range(4)]
    scores = np.array([[noisy(row, seed) for seed in range(3)] for row in rows])
    row = result["trials"][1]
    assert (row["seeds"], row["map"]) == (3, pytest.approx(scores[1].mean()))
    assert row["map_interval"] == pytest.approx(stats.ttest_1samp(scores[1], 0).confidence_interval())
    assert row["difference_interval"] == pytest.approx(stats.ttest_rel(scores[1], scores[2]).confidence_interval())


def test_it_resumes_and_more_seeds_add_only_what_is_missing(ablate, jobs, report, monkeypatch, nasyolo):
    monkeypatch.setattr(InlinePool, "interrupt_after", 5)
    ablate("--seeds", 2, status=130)
    assert "seeds" in nasyolo("report", "--format", "markdown").stdout.split("\n\n")[1]
    monkeypatch.setattr(InlinePool, "interrupt_after", None)
    for seeds in (2, 4, 4):
        ablate("--seeds", seeds, "--baseline", "a|b_50%")
        assert len(jobs) == len({(job.architecture, job.seed) for job in jobs}) == 4 * seeds
    assert report()["baseline"] == 0


def test_the_table_in_each_format(ablate, nasyolo):
    text = ablate("--format", "details").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert all(part in text for part in ("optimizer", "24.0 ± 5.0", "+3.0 [+3.0, +3.0]", "AP [red]", "FPS", "ARs"))
    lines = nasyolo("report", "--format", "markdown").stdout.split("\n\n")[1].splitlines()
    assert lines[0] == "| row | variant | optimizer | mAP | difference | AP50 | params | GFLOPs | FPS |"
    assert lines[2] == r"| 0 | a\|b\_50% | sgd | 24.0 ± 5.0 | +3.0 [+3.0, +3.0] | 48.0 | 2.50 M | 0.2 | 526 |"
    latex = nasyolo("report", "--format", "latex").stdout
    assert r"0 & a\textbar{}b\_50\% & sgd & 24.0 $\pm$ 5.0 &" in latex
    assert not re.search(r"(?<!\\)%", latex.split("\n", 1)[1])


def test_factors_get_columns_where_there_are_no_variants(ablate):
    space = "model: yolo11n\nattention: {neck.out.*: [none, {se: {reduction: [4, 8]}}, eca]}\nrepvgg: {'*': [no, yes]}"
    lines = (
        ablate("--seeds", 1, "--format", "markdown", space=f"{space}\ntied: ['*']").stdout.split("\n\n")[1].splitlines()
    )
    assert lines[0].startswith("| row | neck.out.\\* | RepVGG | mAP |")
    assert lines[5].startswith("| 3 | SE, reduction 4 | yes |")
    assert lines[8].startswith("| 6 | ECA | - |")


def test_a_failed_run_is_named_and_left_out_of_the_pairs_until_it_is_run_again(ablate, monkeypatch, report):
    sound = InlinePool.outcome
    monkeypatch.setattr(
        InlinePool, "outcome", lambda self, job: Failure("diverged") if len(self.trained) == 5 else sound(self, job)
    )
    assert "Row 0, seed 1 failed: diverged" in ablate().stdout
    row = report()["trials"][0]
    assert (row["seeds"], row["difference"]) == (2, pytest.approx(3))
    assert "failed:" not in ablate().stdout
    assert report()["trials"][0]["seeds"] == 3


def test_an_ablation_names_no_best_and_a_search_does_not_resume_it(ablate, nasyolo, shapes):
    ablate("--study", "s")
    assert "names no best" in nasyolo("train", "best", status=2).stderr
    search = ["search", "space.yaml", "--budget-ms", 3, "--data", shapes, "--weights", "none", "--study", "s"]
    assert "differs in: --budget-ms" in nasyolo(*search, status=2).stderr


def test_mistakes_are_refused_before_training(ablate, jobs):
    assert "Did you mean 'stock'" in ablate("--baseline", "stok", status=2).stderr
    assert "at most 256 rows" in ablate(space=(ROOT / "spaces/neck_attention.yaml").read_text(), status=2).stderr
    assert not jobs


@pytest.mark.parametrize(
    ("name", "rows"),
    {"cot_stages": 7, "triplet": 11, "repvgg_lka_optimizer": 8, "lka_placements": 7, "lka_rivals": 6}.items(),
)
def test_the_published_ablations_plan(ablate, name, rows):
    assert (
        f"{rows} rows; row 0 is"
        in ablate("--dry-run", space=(ROOT / f"spaces/ablations/{name}.yaml").read_text()).stdout
    )
