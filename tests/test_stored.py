"""Studies that earlier releases wrote, beside the JSON reports that those releases gave of them."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

from nasyolo.report import FORMATS

STORED = ROOT / "tests/stored/study-1"


@pytest.mark.parametrize("kind", ["search", "ablation"])
def test_a_study_of_format_1_reports_all_that_it_did(nasyolo, report, kind):
    then, now = json.loads((STORED / f"{kind}.json").read_text()), report(shutil.copytree(STORED / kind, kind))
    for old, new in [*zip(then.pop("trials"), now["trials"], strict=True), (then, now)]:
        assert old == {key: new[key] for key in old}
    assert all(nasyolo("report", kind, "--format", name).stdout for name in FORMATS)


def test_a_search_of_format_1_resumes_and_is_confirmed(search, report, trained):
    space = (shutil.copytree(STORED / "search", Path("old")) / "space.yaml").read_text()
    search("--trials", 1, "--study", "new", space=space)
    # As if it had been made on this machine.
    old, new = (json.loads(Path(name, "study.json").read_text()) for name in ("old", "new"))
    old["settings"] |= {key: new["settings"][key] for key in ("target", "trained_on", "data_fingerprint")}
    Path("old/study.json").write_text(json.dumps(old))
    finished = [trial["architecture"] for trial in report("old")["trials"] if trial["state"] == "complete"]
    trained.clear()
    search("--trials", 14, "--study", "old", space=space)
    assert not any(each.to_dict() in finished for each in trained)
    search("--trials", 14, "--study", "old", "--confirm", 2, space=space)
    result = report("old")
    assert (result["pending"], result["best_basis"]) == (0, "better")
    assert sum(not trial["stock"] and trial["map"] is not None for trial in result["trials"]) == 14
