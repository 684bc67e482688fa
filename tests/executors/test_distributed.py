"""One training on several devices, which are CPU processes here."""

import json
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import SMALLEST, architecture, write
from hypothesis import given
from hypothesis import strategies as st
from standins import one_step

from nasyolo.data import read_dataset
from nasyolo.data.augment import Batches
from nasyolo.data.cache import CachedImages, TrainingData
from nasyolo.executors import Progress
from nasyolo.executors.distributed import devices_for, fit_on
from nasyolo.executors.pool import WorkerPool
from nasyolo.executors.process import ProcessWorker
from nasyolo.space import Recipe, Size
from nasyolo.training.job import Job
from nasyolo.training.ranks import Rank
from nasyolo.utils.errors import InputError
from nasyolo.utils.hardware import CPU


@given(st.integers(1, 16), st.integers(0, 200))
def test_the_parts_make_up_the_batch_evenly(count, extra):
    batch = range(count + extra)
    parts = [batch[Rank(number, count).part_of(len(batch))] for number in range(count)]
    assert [index for part in parts for index in part] == list(batch)
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_together_the_processes_see_the_batches_of_one(shapes):
    images, recipe = CachedImages(read_dataset(shapes).splits["val"], Size(64, 96), Path("rgb")), Recipe(degrees=10)
    whole, *parts = (Batches(images, recipe, 7, 0, CPU, part) for part in (slice(None), slice(3), slice(3, None)))
    for mixing in (True, True, False, False):
        (expected, targets), shards = whole.draw(mixing=mixing), [part.draw(mixing=mixing) for part in parts]
        torch.testing.assert_close(torch.cat([pixels for pixels, _ in shards]), expected)
        torch.testing.assert_close(torch.cat([t.boxes[t.counted] for _, t in shards]), targets.boxes[targets.counted])
    assert whole.state() == parts[0].state() == parts[1].state()


def test_two_processes_take_the_step_of_one_in_both_families(tmp_path):
    """On copies of one image, where BatchNorm and the losses' averages see no difference, and in unequal parts."""
    with WorkerPool(ProcessWorker(one_step) for _ in range(2)) as workers:
        for model in SMALLEST:
            jobs = {number: (model, Rank(number, 2), tmp_path / model) for number in range(2)}
            first, second = (end.metrics for _, end in workers.run(jobs) if not isinstance(end, Progress))
            alone = dict(workers.run({0: (model, Rank(0, 1), None)}))[0].metrics
            assert first["gradient"] == second["gradient"]
            assert first == pytest.approx(alone, rel=0.02)


@pytest.mark.parametrize("device", ["cpu,cpu", pytest.param("0,1", marks=pytest.mark.gpu)])
def test_train_learns_in_two_processes(nasyolo, shapes, device, capfd):
    if device != "cpu,cpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA GPUs")
    text = "model: yolo11n\nimgsz: 64\nattention: {neck.out.p3: {triplet: {warmup_epochs: 4}}}"
    options = "--data", shapes, "--weights", "none", "--epochs", 6, "--batch", 8, "--device", device, "--json"
    result = nasyolo("train", write("a.yaml", text), *options)
    assert json.loads(result.stdout)["map"] > 25
    assert "2 devices share each batch" in result.stderr
    assert capfd.readouterr() == ("", "")


def test_one_process_that_fails_ends_them_all(shapes):
    spec = architecture("model: yolox-nano\nimgsz: 64")
    data = TrainingData.decoded(read_dataset(shapes), spec.imgsz, Path("cache"))
    data.train.file.unlink()
    job = Job(architecture=spec.with_epochs(1), data=data, weights=None, seed=0, device=CPU)
    with pytest.raises(FileNotFoundError, match="train-64"):
        fit_on([CPU, CPU], job, print)


@pytest.mark.parametrize(("batch", "named", "used"), [(16, False, 2), (4, False, 1), (32, False, 4), (16, True, 4)])
def test_only_named_gpus_get_less_than_a_sound_part_of_the_batch(batch, named, used):
    observer = mock.Mock()
    assert len(devices_for(batch, range(4), observer, named=named)) == used
    assert observer.notice.called == (batch < 32)


def test_a_batch_too_small_to_share_is_refused():
    with pytest.raises(InputError, match="--batch 32"):
        devices_for(7, range(4), mock.Mock(), named=True)
