"""Searches through a real Ray cluster on loopback."""

import os
import re
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
from helpers import words, write
from loopback import loopback_cluster

from nasyolo.study import Study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the test cluster needs Linux")

SPACE = "model: yolo11n\nimgsz: 64\nwidth: 0.5\nattention: {neck.out.*: [none, se, lka]}"
# Loaded by every Python process of a node. It cannot open the driver's files, or look up any other host.
SEALED = """
import os, sys
def refuse(event, arguments):
    if event not in ("open", "socket.getaddrinfo", "socket.gethostbyname"):
        return
    is_theirs = event == "open" and any(part in str(arguments[0]) for part in {hidden})
    if is_theirs or (event != "open" and arguments[0] != "127.0.0.1"):
        with open({log!r}, "a") as log:
            print(event, arguments[0], file=log)
        raise OSError(event)
    if event == "open" and str(arguments[0]).endswith(".safetensors") and "w" in str(arguments[1]):
        if "trial" in str(arguments[0]) and (trap := os.environ.get("TRAP")):
            open(trap, "w").close()
            __import__("time").sleep(600)
sys.addaudithook(refuse)
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    log, hidden = tmp_path / "refused", ["/studies/", "studies/space", "/shared/data/", "/shapes/"]
    site = write(tmp_path / "site/sitecustomize.py", SEALED.format(hidden=hidden, log=str(log))).parent
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])))
        with loopback_cluster() as running:
            patch.undo()
            yield running
    assert not log.exists(), log.read_text()


def start(cluster, data, *options, address=None):
    given = "--budget-ms", 5000, "--data", data, "--weights", "none", "--ray", address or cluster.address, *options
    return subprocess.Popen(
        [sys.executable, "-m", "nasyolo", "search", write("space.yaml", SPACE), *map(str, given)],
        env=os.environ | cluster.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(search, status=0):
    errors = search.communicate(timeout=400)[1]
    assert (search.returncode, "Traceback" in errors) == (status, False), errors
    return errors


def trainings(errors):
    """Each one's name and length, with its node."""
    return re.findall(r"^(trial \d+.*?), [\d.]+ ms, .* (after [\d.]+ epochs).*, on (\w+)$", errors, re.MULTILINE)


def test_a_search_on_real_images_trains_on_both_nodes(cluster, real_data, report):
    cluster.add("one")
    cluster.add("two")
    search = start(cluster, real_data / "bccd", "--trials", 2, "--proxy-epochs", 3, "--confirm", 0)
    errors = finish(search)
    assert {node for *_, node in trainings(errors)} == {"one", "two"}
    trials = report()["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] * 3
    assert min(trial["map"] for trial in trials) > 3
    ours = psutil.Process().children(recursive=True)
    listening = {each.laddr.ip for own in ours for each in own.net_connections() if each.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_lost_nodes_trial_runs_again_on_one_that_joins_and_counts_once(cluster, shapes, tmp_path):
    """The doomed node stops as it saves a trial's checkpoint, which is in the middle of its steps."""
    cluster.add("head", cpus=0)
    cluster.add("doomed", TRAP=str(trapped := tmp_path / "trapped"))
    search = start(cluster, shapes, "--trials", 1, "--proxy-epochs", 5, "--confirm", 0)
    while not trapped.exists():
        with pytest.raises(subprocess.TimeoutExpired):
            search.wait(0.2)
    cluster.kill("doomed")
    cluster.add("late")
    errors = finish(search)
    assert "Node doomed has left" in errors and "Node late has joined" in errors
    study = Study.open(Path("studies/space-shapes"))
    assert [trial.state for trial in study.trials] == ["complete"] * 2
    assert Counter(Counter((name, length) for name, length, _ in trainings(errors)).values()) == {1: 2 * 2}
    assert {node for *_, node in trainings(errors)} == {"late"}


def test_a_node_with_another_nasyolo_is_named_before_any_work(cluster, shapes, tmp_path):
    other = write(tmp_path / "other/nasyolo/__init__.py", '__version__ = "0.0.1"').parents[1]
    cluster.add("head", cpus=0)
    cluster.add("stale", PYTHONPATH=str(other))
    assert "node stale has nasyolo 0.0.1 (code" in words(finish(start(cluster, shapes), status=2))
    assert not Path("studies").exists()


def test_what_is_no_cluster_gets_one_message(search):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "cannot be reached" in search("--ray", address, status=2).stderr
    for address in ("local", "ray://127.0.0.1:10001", ""):
        assert "expected auto, or the head's HOST:PORT" in words(search("--ray", address, status=2).stderr)
    assert "it is cpu or cuda" in search("--ray", "auto", "--device", "0,1", status=2).stderr
