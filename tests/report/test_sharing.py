"""The HTML and CSV reports, with names that look like markup or formulas."""

import csv
import shutil
from pathlib import Path

import pytest
import standins
from datasets import edit
from helpers import architecture, write
from playwright.sync_api import sync_playwright

from nasyolo.families.layout import sites_of
from nasyolo.families.shape import Levels
from nasyolo.report.html.diagram import COLUMNS, _notes
from nasyolo.training.job import JobResult

NAMES = ["<script>alert(1)</script>", "[red]猫", "=1+1"]
SPACE = standins.SPACE + "variants: {'=1+1': {}, '<img src=x onerror=alert(1)>': {repvgg: {backbone.p3: true}}}"


@pytest.fixture
def study(search, shapes, monkeypatch):
    def outcome(self, job):
        score = standins.score(job.architecture) + job.seed / 3
        return JobResult({"map": score, "map50": score, "per_class": dict.fromkeys(NAMES, score)}, 1.0)

    monkeypatch.setattr(standins.InlinePool, "outcome", outcome)
    data = shutil.copytree(shapes, Path("=data [b]"))
    edit(data / "data.yaml", "[disc, square, triangle]", str(NAMES))
    search("--trials", 10, "--confirm", 3, data=data, space=SPACE)


def test_the_page_works_offline_and_keeps_names_as_text(study, nasyolo, report):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    file, result, events = write("report.html", nasyolo("report", "--format", "html").stdout), report(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        for kind in ("console", "pageerror", "dialog", "request"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address := file.resolve().as_uri())
        page.hover("#front .best circle")
        best = result["trials"][result["best"]]
        assert page.is_visible("#tip")
        assert f"Trial {best['number']}: {best['description']}\n{best['map']:.1f} mAP (" in page.inner_text("#tip")
        table, expected = page.locator("table").last, sorted(round(t["latency_ms"], 2) for t in result["trials"])
        for order in (expected, expected[::-1]):
            table.get_by_role("button", name="ms").filter(has_not_text="params").click()
            assert [float(cell.split()[0]) for cell in table.locator("td:nth-child(6)").all_inner_texts()] == order
        assert all(name in page.inner_text("body") for name in [*NAMES, "=data [b]"])
        assert page.locator(".diagram .changed").count() > 0
    assert events == [address]


def test_no_cell_of_the_csv_is_a_formula(study, nasyolo, report):
    rows = list(csv.DictReader(nasyolo("report", "--format", "csv").stdout.splitlines()))
    assert [float(row["latency_ms"]) for row in rows] == [trial["latency_ms"] for trial in report()["trials"]]
    assert "'=1+1" in {row["variant"] for row in rows}
    assert not any(cell.startswith(("=", "@", "+")) for row in rows for cell in (*row, *row.values()))
    [best] = (row for row in rows if row["best"] == "True")
    assert float(best["map_low"]) < float(best["AP =1+1"]) == pytest.approx(float(best["map"]))


def test_the_terminal_keeps_names_as_text(study, nasyolo):
    assert all(name in nasyolo("check", "--data", "=data [b]").stdout for name in NAMES)
    assert all("=data [b]" in nasyolo("report", "--format", name).stdout for name in ("table", "details"))


@pytest.mark.parametrize("levels", [Levels(3, 5), Levels(2, 4), Levels(4, 4)], ids=str)
def test_every_site_has_its_place_in_the_diagram(levels):
    notes = _notes(architecture(f"model: yolo11n\nlevels: {levels}\nattention: {{'*': se}}"))
    assert all(column in COLUMNS and level in levels.backbone for column, level in notes)
    assert {tip.partition(":")[0] for blocks in notes.values() for _, tip in blocks} == set(sites_of(levels))
