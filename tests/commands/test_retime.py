"""Other runtimes, the user's own timing command, and picking again."""

import json
import sys
from pathlib import Path

import optuna
import pytest
import standins
from helpers import words, write

from nasyolo.latency.command import LatencyCommand
from nasyolo.utils.errors import RunError
from nasyolo.utils.files import quoted
from nasyolo.utils.observer import Observer

# It takes 1 ms for each 64 px of the file's input, and loses its link once.
DEVICE = """
import pathlib, re, sys
with open("calls", "a") as calls:
    calls.write(".")
if pathlib.Path("calls").read_text() == "..":
    sys.exit("Connection reset")
print("timing run 7\\nlatency:", int(pathlib.Path(sys.argv[1]).read_bytes()) / 64, "ms")
"""


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("nasyolo.latency.command.PAUSES", (0, 0))
    return lambda script: f"{quoted(sys.executable, '-S', write('my device.py', script))} {{onnx}}"


def test_a_search_on_the_users_command_times_each_graph_once(search, report, command, monkeypatch):
    monkeypatch.setattr("nasyolo.latency.runtimes.base.to_onnx", lambda network, size: b"%d" % size.width)
    monkeypatch.setattr("nasyolo.latency.remote.gflops", lambda network, size: 1.0)
    space, timing = "model: yolo11n\nimgsz: [64, 96]\nrepvgg: {backbone.p3: [false, true]}", command(DEVICE)
    search("--latency-command", timing, "--dry-run", space=space, budget=1.2)
    assert Path("calls").read_text() == "..."
    search("--latency-command", timing, space=space, budget=1.2)
    assert Path("calls").read_text() == "...."  # once more, for the finalists
    result = report()
    assert sorted(trial["latency_ms"] for trial in result["trials"]) == [1, 1, 1.5]
    assert result["runtime"] == "command"
    assert "device.py" not in Path(result["study"], "study.json").read_text()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import sys; print('half'); sys.exit('no route')", r"status 1\.\n  half\n  no route"),
        ("import time; time.sleep(60)", "--latency-timeout"),
        *(
            (f"print({line!r})", "just the milliseconds")
            for line in ("3,5", "3.5 s", "p95 4 ms 3 ms", "0", "nan", "-2", "")
        ),
    ],
)
def test_a_command_that_keeps_failing_shows_why(command, script, expected):
    with pytest.raises(RunError, match=expected):
        LatencyCommand(command(script), 0.3 if "sleep" in script else 60).time(b"", Observer())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--runtime onnx", "Did you mean 'onnxruntime'"),
        ("--runtime openvino --precision fp16", "takes fp32 or int8"),
        ("--runtime tensorrt --latency-device cpu", "times on cuda"),
        ("--runtime torch --latency-command x", "Drop those options"),
    ],
)
def test_timing_that_cannot_be_done_is_refused(search, options, expected):
    assert expected in search("--device", "cpu", *options.split(), status=2).stderr


def test_retime_picks_again_with_no_training_and_leaves_the_study_alone(search, nasyolo, report, trained, monkeypatch):
    search("--trials", 8, "--confirm", 2, "--study", "s")
    before, jobs, sound = report("s"), len(standins.InlinePool.jobs), standins.latency
    monkeypatch.setattr(standins, "latency", lambda arch: 1.6 * sound(arch))
    nasyolo("retime", "s", "--runtime", "openvino")
    after = report()
    assert (report("s"), len(standins.InlinePool.jobs), after["runtime"]) == (before, jobs, "openvino")
    for old, new in zip(before["trials"], after["trials"], strict=True):
        assert (new["architecture"], new["latency_ms"]) == (old["architecture"], pytest.approx(1.6 * old["latency_ms"]))
    fitting = [trial for trial in after["trials"] if trial["latency_ms"] <= 3 and trial["state"] == "complete"]
    assert after["best"] == max(fitting, key=lambda trial: trial["map"])["number"] != before["best"]
    copied = optuna.load_study(study_name="nasyolo", storage="sqlite:///s-retimed/optuna.db").trials
    assert copied[after["best"]].values[1] == after["trials"][after["best"]]["latency_ms"]
    assert "No trained model fits" in nasyolo("report", "s", "--budget-ms", 0.1, status=2).stderr


def test_a_tighter_budget_is_unconfirmed_until_its_command_has_run(search, nasyolo, report, trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nasyolo.search.plan.FINALISTS", 2)
        search("--trials", 12, "--confirm", 2, "--study", "s")
    assert all(trial["latency_ms"] > 2 for trial in report()["trials"] if trial["confirmed"])
    tighter = json.loads(nasyolo("report", "--budget-ms", 2, "--format", "json").stdout)
    assert (tighter["best_basis"], tighter["trials"][tighter["best"]]["latency_ms"] <= 2) == ("unconfirmed", True)
    assert f"Next: nasyolo train {tighter['best']}" in words(nasyolo("report", "--budget-ms", 2).stdout)
    assert tighter["confirm_command"] == "nasyolo confirm s --budget-ms 2"
    trained.clear()
    nasyolo(*tighter["confirm_command"].split()[1:])
    result = report()
    assert (result["budget_ms"], result["best_basis"], len(result["trials"])) == (2, "better", len(tighter["trials"]))
    assert report("s")["budget_ms"] == 3
    nasyolo("confirm", "s", "--budget-ms", 2)
    assert sorted(map(str, Path().glob("s-*"))) == ["s-2ms"]
    assert "trained nothing over 3 ms" in nasyolo("report", "s", "--budget-ms", 4, status=2).stderr


def test_a_faster_device_gets_no_verdict_until_the_stock_that_now_fits_is_trained(search, nasyolo, report, monkeypatch):
    search("--trials", 4, "--confirm", 2)
    sound = standins.latency
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(standins, "latency", lambda arch: sound(arch) / 3)
        elsewhere.setattr("nasyolo.latency.runtimes.base.device_name", lambda device: "Orin")
        nasyolo("retime")
    assert report()["best_basis"] == "unconfirmed"
    assert any("stock yolo11n at 160 px fits too" in caution for caution in report()["cautions"])
    assert "latencies stand as they are" in nasyolo("confirm").stderr
    result = report()
    assert (result["device"], result["best_basis"]) == ("Orin", "stock")
    assert result["trials"][result["best"]]["architecture"] == {"model": "yolo11n", "imgsz": 160}


def test_verdicts_stand_under_a_budget_that_changes_no_leader(search, nasyolo, report):
    search("--trials", 6, "--confirm", 2)
    whole = report()
    slowest = max(trial["latency_ms"] for trial in whole["trials"] if trial["map"])
    tighter = json.loads(nasyolo("report", "--budget-ms", slowest, "--format", "json").stdout)
    assert (tighter["best"], tighter["best_basis"]) == (whole["best"], "better")
    assert whole["trials"][whole["best"]]["around_ms"] > 0
