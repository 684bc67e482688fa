"""Searches through a real Ray cluster on loopback."""

import os
import re
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import FIXED_LATENCY, architecture, words, write

from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.search.rungs import Rungs
from nasyolo.study.storage import load_study
from nasyolo.training.job import Job
from nasyolo.utils.hardware import CPU

SPACE = "model: yolo11n\nimgsz: 64\nrepvgg: {backbone.p3: true}"


@pytest.mark.parametrize(("distils", "sent"), [(True, ["parent", "mine.pt"]), (None, ["parent"])])
def test_a_job_from_a_checkpoint_takes_its_teacher_along(shapes, monkeypatch, distils, sent):
    from nasyolo.executors.ray import payload

    monkeypatch.setattr(payload.ray, "put", lambda content: content)
    stock = architecture(SPACE)
    segment = Rungs().screening(stock.recipe, 100, write("parent", ""), None)
    data = TrainingData.decoded(read_dataset(shapes), stock.imgsz, Path("cache"))
    job = Job(
        architecture=stock,
        data=data,
        weights=write("mine.pt", ""),
        seed=0,
        device=CPU,
        segment=segment,
        distils=distils,
    )
    assert list(map(str, payload.ObjectStore().payload(job).files)) == sent


@pytest.fixture
def cluster(sealed_cluster):
    with sealed_cluster() as running:
        yield running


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


def listening_sockets(process):
    with suppress(psutil.NoSuchProcess):
        return [connection for connection in process.net_connections() if connection.status == "LISTEN"]
    return []


def trainings(errors):
    """Each one's name and length, with its node."""
    return re.findall(r"^(trial \d+.*?), [\d.]+ ms, .* (after [\d.]+ epochs).*, on (\w+)$", errors, re.MULTILINE)


def test_a_lost_nodes_trial_runs_again_on_one_that_joins_and_counts_once(cluster, shapes, tmp_path):
    """The doomed node stops as it saves a trial's checkpoint, which is in the middle of its steps."""
    cluster.add("head", cpus=0)
    cluster.add("doomed", TRAP=str(trapped := tmp_path / "trapped"))
    search = start(
        cluster, shapes, "--trials", 1, "--proxy-epochs", 3, "--confirm", 0, "--latency-command", FIXED_LATENCY
    )
    while not trapped.exists():
        with pytest.raises(subprocess.TimeoutExpired):
            search.wait(0.2)
    cluster.kill("doomed")
    cluster.add("late")
    processes = psutil.Process().children(recursive=True)
    listening = {s.laddr.ip for process in processes for s in listening_sockets(process)}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    errors = finish(search)
    assert "Node doomed has left" in errors and "Node late has joined" in errors
    study = load_study(Path("studies/space-shapes"))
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
