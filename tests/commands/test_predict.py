"""`predict` loses no result, whatever the files' names and state."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from datasets import image
from helpers import constant_model, words, write

from nasyolo.inference.model import Model

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def predict(nasyolo):
    model = constant_model("m.onnx", [(10, 20, 40, 44)])
    return lambda *arguments, status=0: nasyolo("predict", model, *arguments, status=status)


def video(name, frames=3, codec="MJPG"):
    """Write a video with OpenCV, which our reader does not use."""
    Path(name).parent.mkdir(exist_ok=True)
    writer, draws = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*codec), 12, (96, 64)), np.random.default_rng(0)
    for _ in range(frames):
        writer.write(cv2.resize(draws.integers(256, size=(8, 12, 3), dtype=np.uint8), (96, 64)))
    writer.release()
    return Path(name)


def test_two_runs_at_once_get_a_folder_each(predict, monkeypatch):
    image(Path("in/a.png"))
    detect = Model.detect

    def meanwhile(self, *arguments):
        monkeypatch.setattr(Model, "detect", detect)
        subprocess.run([sys.executable, "-m", "nasyolo", "predict", "m.onnx", "in"], check=True)
        return detect(self, *arguments)

    monkeypatch.setattr(Model, "detect", meanwhile)
    predict("in")
    assert sorted(map(str, Path("predictions").glob("*/*.json"))) == [
        str(Path("predictions", name, "predictions.json")) for name in ("in-2", "in")
    ]


def test_a_frame_takes_no_images_label_file(predict):
    video("in/clip.avi")
    image(Path("in/clip_000001.jpg"))
    image(Path("in/Classes.png"))
    predict("in", "--save", "labels")
    assert len({file.name.lower() for file in Path("predictions/in/labels").iterdir()}) == 3 + 2 + 1


def test_an_interrupted_run_keeps_what_it_has(predict, monkeypatch):
    def progress(self, activity, *rest):
        if activity.startswith("5 "):
            raise KeyboardInterrupt

    monkeypatch.setattr("nasyolo.cli.console.Display.progress", progress)
    predict(video("clip.avi", 30), status=130)
    assert [record["frame"] for record in json.loads(Path("predictions/clip/predictions.json").read_text())] == [
        *range(5)
    ]
    assert cv2.VideoCapture("predictions/clip/images/clip.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 4


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "MJPG")])
def test_damage_in_the_middle_of_a_video_is_an_error_and_the_rest_is_done(predict, name, codec):
    file = video(name, 90, codec)
    assert len(json.loads(predict(file, "--json").stdout)["predictions"]) == 90
    content = bytearray(file.read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    file.write_bytes(content)
    result = predict(file, "--json", status=2)
    assert f"{name}: this video is damaged" in result.stderr
    assert 45 < len(json.loads(result.stdout)["predictions"]) < 90


def test_a_phones_video_is_turned_upright(predict):
    import av

    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10)
        stream.cctx.width, stream.cctx.height = 96, 64
        stream.set_display_rotation(-90)
        pixels = np.zeros((64, 96, 3), np.uint8)
        pixels[:16, :16] = 255
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")), *stream.encode()])
    predict("a.mp4", "--conf", 1)
    drawn, source = (cv2.VideoCapture(file).read()[1].astype(int) for file in ("predictions/a/images/a.mp4", "a.mp4"))
    assert drawn.shape == source.shape == (96, 64, 3)
    assert np.abs(drawn - source).mean() < 2


def test_a_playlist_opens_no_other_file(predict):
    video("other.avi")
    assert "cannot be read" in predict(write("a.mp4", "ffconcat version 1.0\nfile other.avi\n"), status=2).stderr


def test_files_of_unknown_kinds_are_counted(predict):
    image(Path("in/a.png"))
    for name in ("b.heic", "c.HEIC", "notes.txt"):
        write(Path("in", name), "")
    assert json.loads(predict("in", "--json").stdout)["skipped"] == {".heic": 2, ".txt": 1}
    assert "Skipped 3 files" in words(predict("in").stdout)


def test_the_longest_names(predict):
    image(still := Path("in", "a" * 250 + ".png"))
    image(still.with_suffix(".jpg"))
    video("in/b.avi").rename(Path("in", "é" * 125 + ".avi"))
    predict("in", "--save", "labels", "--save", "images")
    assert [len(list(Path("predictions/in", kind).iterdir())) for kind in ("images", "labels")] == [3, 2 + 3 + 1]
    predict(still)


@linux
def test_a_videos_name_need_not_be_utf8(predict):
    name = video("a.avi").rename(os.fsdecode(b"caf\xe9.avi"))
    subprocess.run([sys.executable, "-m", "nasyolo", "predict", "m.onnx", name], check=True)
    assert Path("predictions", name.stem, "images", f"{name.stem}.mp4").stat().st_size > 0


def test_a_dense_scene_keeps_all_its_objects(nasyolo):
    image(Path("a.png"))
    model = constant_model("m.onnx", [(x, y, x + 2, y + 2) for x in range(0, 60, 2) for y in range(16, 48, 2)])
    assert json.loads(nasyolo("predict", model, "a.png", "--json").stdout)["counts"] == {"cat": 480}


@linux
@pytest.mark.parametrize(("redirection", "status"), [(">&-", 0), ("2>&-", 0), (">/dev/full", 1), ("| true", 0)])
def test_an_unusable_output_gives_no_traceback(redirection, status):
    image(Path("a.png"))
    constant_model("m.onnx", [(10, 20, 40, 44)])
    command = f"{sys.executable} -m nasyolo predict m.onnx a.png {redirection}"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert result.returncode == status
    assert "Traceback" not in result.stderr and "Exception" not in result.stderr
    assert Path("predictions/a/predictions.json").exists()
