import functools
import hashlib
import http.server
import threading
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import architecture, ultralytics_model, write

from nasyolo.families import MODELS
from nasyolo.models.build import build
from nasyolo.models.checkpoint import read_checkpoint
from nasyolo.models.weights import DIGESTS, resolve_weights
from nasyolo.utils.errors import InputError
from nasyolo.utils.files import cache_folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """As Ultralytics' trainer writes them: a pickled module in half precision."""
    path, model = tmp_path_factory.mktemp("weights") / "yolo11n.pt", ultralytics_model("yolo11n", 80).half()
    torch.save({"model": None, "ema": model, "train_args": {"project": Path("runs")}}, path)
    return path, model.float().state_dict()


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A folder served on loopback in place of the makers' release."""
    folder = tmp_path / "release"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/yolo11n.pt"
        monkeypatch.setitem(MODELS, "yolo11n", replace(MODELS["yolo11n"], weights_url=url))
        monkeypatch.setattr("pooch.core.time", mock.Mock())  # its pauses between attempts
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_pickled_model_reads_as_its_state_dict(checkpoint):
    path, state = checkpoint
    torch.testing.assert_close(read_checkpoint(path).tensors, dict(state))


def test_attaching_loses_no_pretrained_tensor(checkpoint):
    path, state = checkpoint
    filled = architecture("model: yolo11n\nattention: {'*': cot}\nrepvgg: {'*': true}")
    held = {
        tensor.numpy().tobytes() for tensor in build(filled, 80, read_checkpoint(path).tensors).state_dict().values()
    }
    assert all(tensor.numpy().tobytes() in held for tensor in state.values())


def test_code_in_a_pickle_never_runs():
    class Payload:
        def __reduce__(self):
            return exec, ("open('ran', 'w').close()",)

    torch.save({"model": Payload()}, "bad.pt")
    with pytest.raises(InputError, match=r"bad\.pt"):
        resolve_weights(["bad.pt"], ["yolo11n"])
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("given", "models", "expected"),
    [
        (["FILE"], ["yolo11s"], "holds weights of yolo11n, but yolo11s is needed"),
        (["FILE"], ["yolo11n", "yolo11s"], "holds yolo11s, and every model must start alike"),
        (["FILE", "none"], ["yolo11n"], "every model must start alike"),
        (["missing.pt"], ["yolo11n"], "no such weights"),
        (["text.pt"], ["yolo11n"], "not a PyTorch checkpoint"),
    ],
)
def test_wrong_weights_are_refused(checkpoint, given, models, expected):
    write("text.pt", "hello")
    with pytest.raises(InputError, match=expected):
        resolve_weights([word.replace("FILE", str(checkpoint[0])) for word in given], models)


def test_official_weights_are_fetched_once(checkpoint, release):
    content = checkpoint[0].read_bytes()
    (release / "yolo11n.pt").write_bytes(content)
    first = resolve_weights(["coco"], ["yolo11n"])
    (release / "yolo11n.pt").unlink()
    assert resolve_weights(["coco"], ["yolo11n"]) == first
    assert first["yolo11n"].read_bytes() == content


@pytest.mark.parametrize("served_bytes", [0, 100_000])
def test_a_failed_download_names_the_ways_out_and_caches_nothing(checkpoint, release, served_bytes):
    if served_bytes:
        (release / "yolo11n.pt").write_bytes(checkpoint[0].read_bytes()[:served_bytes])
    with pytest.raises(InputError, match=r"--weights FILE .* --weights none"):
        resolve_weights(["coco"], ["yolo11n"])
    assert not list(cache_folder("weights").iterdir())


def test_a_download_is_tried_again(checkpoint, release, monkeypatch):
    """The file is there only from the pause after the first attempt on."""
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: checkpoint[0].copy(release / "yolo11n.pt"))
    assert resolve_weights(["coco"], ["yolo11n"])["yolo11n"].read_bytes() == checkpoint[0].read_bytes()


def test_a_download_is_held_to_its_checksum(checkpoint, release, monkeypatch):
    content, url = checkpoint[0].copy(release / "yolo11n.pt").read_bytes(), MODELS["yolo11n"].weights_url
    monkeypatch.setitem(DIGESTS, url, hashlib.sha256(content + b"!").hexdigest())
    with pytest.raises(InputError, match=r"checksum.*--weights FILE"):
        resolve_weights(["coco"], ["yolo11n"])
    assert not list(cache_folder("weights").iterdir())
    monkeypatch.setitem(DIGESTS, url, hashlib.sha256(content).hexdigest())
    assert resolve_weights(["coco"], ["yolo11n"])
