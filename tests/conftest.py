import gc
import json
import os
from functools import cache
from pathlib import Path

import loopback
import pytest
import standins
import torch
from click.testing import CliRunner
from filelock import FileLock
from helpers import write
from hypothesis import settings

from nasyolo import api
from nasyolo.cli import cli
from nasyolo.data.demo import write_shapes
from nasyolo.data.images import read_rgb
from nasyolo.utils.hardware import on_threads

gc.set_threshold(100_000)  # most objects here come from imports, and stay
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # or each test process would train on every core

os.environ.update(loopback.SETTINGS)  # Ray reads these when it is first imported

read_once = cache(read_rgb)
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NASYOLO_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "matplotlib"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # no test pulls the plug
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with on_threads(torch.get_num_threads()):  # a command sets them, and later tests' sums would round otherwise
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "shapes"
    write_shapes(folder, {"train": 48, "val": 16})
    return folder


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def model(request, shapes, tmp_path_factory):
    """A YOLOX with blocks, trained once for all test processes."""
    base, threads = tmp_path_factory.getbasetemp(), torch.get_num_threads()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"model-{request.param}"
    text = "model: yolox-nano\nimgsz: 96\nattention: {neck.out.p3: {triplet: {warmup_epochs: 10}}}\ntrain: {batch: 8}"
    with FileLock(folder.with_suffix(".lock")), pytest.MonkeyPatch.context() as patch:
        patch.setattr("nasyolo.commands.train.usable_cores", lambda: threads)
        patch.setenv("NASYOLO_CACHE", str(base / "cache"))
        if not (folder / "metrics.json").exists():
            options = api.TrainingOptions(data=shapes, weights=["none"], epochs=25, device=request.param)
            api.train(write(base / "a.yaml", text), training=options, out=folder)
    return folder


@pytest.fixture
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the real datasets are not at {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture
def nasyolo():
    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def report(nasyolo):
    return lambda *study: json.loads(nasyolo("report", *study, "--format", "json").stdout)


@pytest.fixture
def as_read(nasyolo, tmp_path_factory):
    """What `check --coco` writes: by split and image name, rows of class name, corners and the crowd flag."""

    def read(data):
        nasyolo("check", "--data", data, "--coco", folder := tmp_path_factory.mktemp("coco"))
        splits = {}
        for file in sorted(folder.iterdir()):
            coco = json.loads(file.read_text())
            names = {category["id"]: category["name"] for category in coco["categories"]}
            rows = {image["id"]: [] for image in coco["images"]}
            for annotation in coco["annotations"]:
                x, y, width, height = annotation["bbox"]
                corners = map(round, (x, y, x + width, y + height))
                rows[annotation["image_id"]].append((names[annotation["category_id"]], *corners, annotation["iscrowd"]))
            splits[file.stem] = {Path(image["file_name"]).name: rows[image["id"]] for image in coco["images"]}
        return splits

    return read


@pytest.fixture
def trained(monkeypatch, request, shapes):
    """Puts stand-ins in place of timing and training, and lists the architectures that were trained."""
    monkeypatch.setattr("nasyolo.latency.meters.Meter", standins.FormulaMeter)
    monkeypatch.setattr("nasyolo.executors.local.seconds_per_step", lambda *arguments: 0.001)
    monkeypatch.setattr("nasyolo.executors.local.WorkerPool", standins.InlinePool)
    # So that the clock has no say in what is proposed, and proposals are quick.
    monkeypatch.setattr("nasyolo.search.driver.SearchDriver.sampling_seconds", 2.0)
    monkeypatch.setattr("nasyolo.search.sampling.proposer.RANDOM_POOL", 250)
    monkeypatch.setattr("nasyolo.search.sampling.proposer.MUTATIONS", 80)
    monkeypatch.setattr(
        "nasyolo.data.cache.read_rgb", lambda file: read_once(file) if shapes in file.parents else read_rgb(file)
    )
    if "optuna_export" not in request.keywords:
        monkeypatch.setattr("nasyolo.search.runner.export_to_optuna", lambda study, space: None)
    monkeypatch.setattr(standins.InlinePool, "trained", [])
    monkeypatch.setattr(standins.InlinePool, "jobs", [])
    return standins.InlinePool.trained


@pytest.fixture
def search(nasyolo, shapes, trained):
    """With the stand-ins, and without confirmation unless the options ask for it."""

    def run(*options, space=standins.SPACE, budget=3, data=shapes, weights="none", status=0):
        source = ["--data", data, "--weights", weights] if data else []
        file = write("space.yaml", space)
        return nasyolo("search", file, "--budget-ms", budget, "--confirm", 0, *source, *options, status=status)

    return run
