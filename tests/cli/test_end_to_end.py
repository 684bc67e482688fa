"""The commands as a user runs them, with real timing, workers and training."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil
import pytest
from helpers import FIXED_LATENCY, assert_ultralytics_agrees, write

from nasyolo.data import read_dataset
from nasyolo.data.cache import TrainingData
from nasyolo.families.postprocess import non_max_suppression
from nasyolo.inference.ort import open_session
from nasyolo.models import INPUT
from nasyolo.models.folder import TrainedModel
from nasyolo.training.validation import letterboxed

COMMAND = [sys.executable, "-m", "nasyolo"]
SPACE = (
    "model: yolo11n\nimgsz: 64x96\nattention: {neck.out.p3: triplet, neck.out.p4: lka}\nrepvgg: {backbone.p3: true}\n"
)
# Loaded by every Python process that the test starts, workers too. It also shortens the timings.
NO_NETWORK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        open("network-was-used", "w").close()
        raise OSError(event)
    if event == "import" and arguments[0].partition(".")[0] == "ray":
        open("ray-was-imported", "w").close()
sys.addaudithook(refuse)
import nasyolo.latency.timing
nasyolo.latency.timing.BURST_SECONDS = 0
nasyolo.latency.timing.ROUNDS = 2
"""


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command_line(process):
    with suppress(psutil.NoSuchProcess):  # a latency command that has just ended
        return " ".join(process.cmdline())
    return ""


def search_options(data, epochs):
    return [
        write("space.yaml", SPACE),
        "--budget-ms",
        "5000",
        "--data",
        data,
        "--weights",
        "none",
        "--proxy-epochs",
        epochs,
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_search_report_train(shapes, tmp_path, device):
    home = tmp_path / "home"
    write(home / ".config/Ultralytics/settings.json", '{"settings_version": "0.0.1", "sync": true}')
    before, settings = snapshot(shapes), snapshot(home)
    paths = [str(write("site/sitecustomize.py", NO_NETWORK).parent.resolve()), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def run(*arguments):
        done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", env=environment)
        assert done.returncode == 0, done.stderr
        assert "Warning" not in done.stderr
        return done.stdout

    assert "Next: nasyolo train best" in run(
        "search", *search_options(shapes, 2), "--batch", 8, "--device", device, "--confirm", 2, "--confirm-epochs", 1
    )
    report = json.loads(run("report", "--format", "json"))
    assert [(trial["state"], trial["confirmed"]) for trial in report["trials"]] == [("complete", True)] * 2
    metrics = json.loads(run("train", "best", "--epochs", 6, "--json", "--device", device))
    assert metrics["map"] > 30
    assert metrics["per_class"].keys() == {"disc", "square", "triangle"}

    folder = Path(metrics["folder"])
    assert {file.name for file in folder.iterdir()} == {
        "model.safetensors",
        "architecture.yaml",
        "model.onnx",
        "metrics.json",
        "curves.png",
        "history.csv",
        "predictions.jpg",
        "images.json",
    }
    model, session = TrainedModel.load(folder), open_session((folder / "model.onnx").read_bytes(), 1)
    assert model.architecture.to_dict() == report["trials"][report["best"]]["architecture"] | {
        "train": {"epochs": 6, "batch": 8}
    }
    val = TrainingData.decoded(read_dataset(shapes), model.architecture.imgsz, tmp_path / "images").val
    for index in range(len(val)):
        image = letterboxed(val, [index])[0].contiguous()
        outputs = model.network(image).detach().numpy(), session.run(None, {INPUT: image.numpy()})[0]
        by_torch, by_onnx = (
            rows[rows[:, 4] > 0.05] for rows in (non_max_suppression(output[0], 0.001, 100) for output in outputs)
        )
        assert len(by_torch)
        np.testing.assert_allclose(by_onnx, by_torch, atol=0.01)

    assert_ultralytics_agrees(folder / "model.onnx", [max(val.samples, key=lambda s: len(s.labels)).image])
    assert "Written to" in run("predict", folder / "model.onnx", shapes / "images/val")
    assert "mAP" in run("export", folder, "--format", "openvino", "--precision", "int8")

    assert snapshot(shapes) == before
    assert not Path("network-was-used").exists()
    assert not Path("ray-was-imported").exists()
    assert device == "cuda" or snapshot(home) == settings


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_no_worker_outlives_the_search(shapes, sent, status):
    command = [*COMMAND, "search", *map(str, search_options(shapes, 5000)), "--workers", "1", "--device", "cpu"]
    command += ["--latency-command", FIXED_LATENCY]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests in a background job would ignore it
    with subprocess.Popen(command, stderr=PIPE, text=True, start_new_session=True, preexec_fn=heeding) as search:
        driver = psutil.Process(search.pid)
        while not any("spawn_main" in command_line(child) for child in driver.children()):
            with pytest.raises(subprocess.TimeoutExpired):
                search.wait(0.5)
        with pytest.raises(subprocess.TimeoutExpired):
            search.wait(1)
        (os.killpg if sent == "SIGINT" else os.kill)(search.pid, getattr(signal, sent))
        # The pipe closes only once every process that inherited it has ended.
        errors = search.communicate(timeout=90)[1]
    assert search.returncode == status
    assert sent == "SIGKILL" or "Traceback" not in errors


def test_check_counts_one_architecture(nasyolo):
    result = json.loads(nasyolo("check", write("a.yaml", "model: yolo11n\nimgsz: 640"), "--json").stdout)
    model = result["model"]
    assert (result["candidates"], model["params"], model["params_fused"]) == (1, 2_624_080, 2_616_248)
    assert model["gflops"] == pytest.approx(6.6, abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("report", "There is no study"),
        ("train best", "There is no study"),
        ("train bets", "takes best, a trial's number or an architecture file"),
        ("train space.yaml", "a space of 2 candidates"),
        ("train one.yaml --out taken", "never overwritten"),
        ("export taken --out empty", "never overwritten"),
        ("init --data taken --budget-ms 3 --out empty", "never overwritten"),
        ("check missing.yaml", "missing.yaml: No such file"),
        ("check --data taken", "no dataset found"),
        ("search space.yaml --budget-ms nan", "--budget-ms"),
        ("search space.yaml --budget-ms 3 --time soon", "such as 90s"),
        ("search space.yaml --budget-ms 3 --device tpu", "expected cpu, mps, cuda"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(nasyolo, arguments, expected):
    write("space.yaml", "model: yolo11n\nimgsz: [64, 96]")
    write("one.yaml", "model: yolo11n")
    write("taken/model.onnx", "")
    Path("empty").mkdir()
    result = nasyolo(*arguments.split(), status=2)
    assert expected in result.stderr
    assert not result.stdout
