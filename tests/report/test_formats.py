"""What every report format must show. To check one format: pytest tests/report/test_formats.py -k NAME."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ROOT, words

from nasyolo.report import FORMATS
from nasyolo.study.records import Finals
from nasyolo.study.storage import load_study, open_storage, save_as

pytestmark = pytest.mark.parametrize("name", FORMATS)
STORED = ROOT / "tests/stored"
CONFIRMED = STORED / "study-6/search"


def test_it_gives_the_best_with_its_verdict_seeds_and_cautions(nasyolo, report, name):
    text, result = nasyolo("report", CONFIRMED, "--format", name).stdout, report(CONFIRMED)
    best = result["trials"][result["best"]]
    assert best["verdict"] == "better" and "better" in text
    assert "under 20 validation boxes" in words(text)
    figures = [float(figure) for figure in re.findall(r"\d+\.\d+", text)]
    assert pytest.approx(best["map"], abs=0.051) in figures and pytest.approx(best["latency_ms"], abs=0.006) in figures
    has_field = re.search(r"""(^|[^\w ])seeds([^\w ]|$)""", text, re.MULTILINE)
    has_sentence = "2 fresh seeds, each 200 epochs on all 48 training images" in words(text)
    assert has_field or has_sentence, "it needs a `seeds` field, or the sentence on seeds and epochs"


@pytest.mark.parametrize("screened", [0, 1])
def test_it_gives_the_precision_of_a_study_that_has_barely_begun(nasyolo, name, screened):
    def unscored(trial):
        return "pending" if study.fits(trial.cost) else "over_budget"

    study = load_study(CONFIRMED)
    trials = [
        replace(trial, state="stopped", finalist=False, runs=())
        if trial.number < screened
        else replace(trial, state=unscored(trial), metrics=None, screening=None, finalist=False, runs=())
        for trial in study.trials
    ]
    save_as(replace(study, trials=trials, finals=Finals(), user_models=[], unfinished=True), Path("s"))
    assert "fp32" in nasyolo("report", "s", "--format", name).stdout


def test_it_says_that_a_search_is_running(nasyolo, name):
    folder = shutil.copytree(CONFIRMED, Path("s"))
    assert "running" not in nasyolo("report", folder, "--format", name).stdout
    with open_storage(load_study(folder), folder / "space.yaml") as storage:
        storage.save(replace(storage.study, unfinished=True))
        assert "running" in nasyolo("report", folder, "--format", name).stdout


def test_it_renders_every_stored_search_and_ablation(nasyolo, name):
    studies = [manifest.parent for manifest in STORED.glob("*/*/study.json")]
    assert len(studies) > 6 and all(nasyolo("report", study, "--format", name).stdout for study in studies)
