"""No photo or video is on both sides of a split, and a model is never scored on its training images."""

import json
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

from nasyolo import api
from nasyolo.data import read_dataset
from nasyolo.data.demo import write_shapes

TINY = "model: yolox-nano\nimgsz: 64\nwidth: 0.25"


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """These trainings are so small that further threads would only wait."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def scene(seed, shift=0):
    """Return a view of a random landscape, from a camera that has panned `shift` pixels."""
    land = cv2.resize(np.random.default_rng(seed).integers(256, size=(5, 40, 3), dtype=np.uint8), (512, 64))
    return land[:, shift : shift + 64]


def save(split, name, pixels, labels=(0,), root=Path("set")):
    (folder := root / split / "images").mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / name), pixels)
    write(root / split / "labels" / f"{Path(name).stem}.txt", "".join(f"{k} 0.5 0.5 0.4 0.4\n" for k in labels))


def described(classes=1, root=Path("set")):
    splits = "".join(f"{split}: {split}/images\n" for split in ("train", "val", "test") if (root / split).exists())
    return write(root / "data.yaml", f"{splits}nc: {classes}").parent


def sources(split, separator):
    return {name.split(separator)[0] for name in split}


def test_a_photos_augmentations_stay_together(as_read):
    for photo in range(20):
        for version, pixels in enumerate((scene(photo), scene(photo)[::-1], np.rot90(scene(photo)))):
            save("train", f"pic{photo}_jpg.rf.{photo * 7 + version:032x}.jpg", pixels)
    splits = as_read(described())
    assert (len(splits["train"]), len(splits["val"])) == (48, 12)
    assert not sources(splits["train"], ".rf") & sources(splits["val"], ".rf")


@pytest.mark.parametrize(
    ("pattern", "pan"), [("{video}-{frame}.jpg", 1), ("{video}_mp4-{frame}.jpg", 40), ("{video}_frame_{frame}.jpg", 40)]
)
def test_a_videos_frames_stay_together(as_read, pattern, pan):
    """Frames are recognised by their look or, if the camera pans fast, by their names."""
    for video in range(10):
        for frame in range(11):
            save("train", pattern.format(video=f"v{video}", frame=frame), scene(video, pan * frame))
    splits = as_read(described())
    train, val = ({name[:2] for name in splits[split]} for split in ("train", "val"))
    assert (len(train), len(val), train & val) == (8, 2, set())


def test_a_single_video_gives_its_end(as_read):
    for frame in range(100):
        save("train", f"{frame}.jpg", scene(0, frame))
    splits = as_read(described())
    train, val = (sorted(int(name[:-4]) for name in splits[split]) for split in ("train", "val"))
    assert (train, val) == ([*range(75)], [*range(80, 100)])


@pytest.mark.parametrize(("images", "per_image"), [(200, 1), (50, 4), (400, 1)])
def test_a_fifth_is_held_out_however_many_classes_there_are(as_read, images, per_image):
    for number in range(images):
        save(
            "train",
            f"{number}.png",
            scene(number)[::4, ::4],
            [(number * per_image + k) % 200 for k in range(per_image)],
        )
    splits = as_read(described(200))
    assert (len(splits["val"]), len(splits["train"])) == (images // 5, images - images // 5)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sets(st.integers(0, 5), min_size=1, max_size=3)), min_size=5, max_size=25)
)
def test_any_draw_is_whole_and_parts_no_photo(photos):
    with tempfile.TemporaryDirectory() as folder:
        for photo, (versions, labels) in enumerate(photos):
            for version in range(versions):
                save("train", f"p{photo}.rf.{version}.png", scene(photo, 70 * version), labels, Path(folder))
        splits = read_dataset(described(6, Path(folder))).splits
    train, val = ([sample.image.name for sample in splits[split]] for split in ("train", "val"))
    assert len(train) + len(val) == sum(versions for versions, _ in photos)
    assert 0 < len(val) <= len(train)
    assert not sources(train, ".rf") & sources(val, ".rf")


@pytest.fixture
def leaky():
    """Write a dataset in which `fresh` is the only test image that is new."""
    for number in range(8):
        save("train", f"pic{number}_jpg.rf.a{number}.jpg", scene(number))
    save("train", "street_7.jpg", scene(20))
    save("val", "other.jpg", scene(30))
    save("val", "pic2_jpg.rf.c0.jpg", scene(2)[::-1])
    save("test", "pic1_jpg.rf.b1.jpg", scene(1)[::-1])
    save("test", "street_8.jpg", scene(20, 1))
    save("test", "renamed.png", scene(30))
    save("test", "fresh.jpg", scene(40))
    return described()


def test_check_finds_the_leaks_of_given_splits(nasyolo, as_read, leaky):
    flaws = json.loads(nasyolo("check", "--data", leaky, "--json").stdout)["data"]["flaws"]
    [places] = (places for kind, places in flaws.items() if kind.startswith("Test images"))
    assert [Path(place.split(",")[0]).name for place in places] == ["pic1_jpg.rf.b1.jpg", "renamed.png", "street_8.jpg"]
    assert list(as_read(leaky)["val"]) == ["other.jpg"]


def test_the_test_score_leaves_them_out(nasyolo, leaky):
    metrics = api.train(
        write("a.yaml", TINY), training=api.TrainingOptions(data=leaky, weights="none", epochs=1), out="m"
    )
    assert (metrics["images"], metrics["test"]["images"], metrics["test"]["left_out"]) == (1, 1, 3)
    for split in ("val", "test"):
        assert json.loads(nasyolo("val", "m/model.onnx", "--split", split, "--json").stdout)["images"] == 1


def test_the_training_images_as_validation_are_no_validation(as_read):
    for number in range(10):
        save("train", f"{number}.jpg", scene(number))
    write("set/data.yaml", "train: train/images\nval: train/images\nnc: 1")
    splits = as_read("set")
    assert (len(splits["train"]), len(splits["val"]), splits["train"].keys() & splits["val"].keys()) == (8, 2, set())


def test_a_model_knows_its_images_in_data_that_grew_moved_or_was_saved_anew(nasyolo, as_read):
    write_shapes(Path("all"), {"train": 40})
    shutil.copytree("all", "data", ignore=shutil.ignore_patterns("003?.*"))
    metrics = api.train(
        write("a.yaml", TINY), training=api.TrainingOptions(data="data", weights="none", epochs=1), out="m"
    )
    held_out = as_read("data")["val"]

    def scored(*options, command=("val", "m/model.onnx")):
        return json.loads(nasyolo(*command, "--json", *options).stdout)["images"]

    shutil.copytree("all", "data", dirs_exist_ok=True)
    assert scored() == metrics["images"] == len(held_out)
    Path("data").rename("moved")
    assert scored("--data", "moved", command=("export", "m")) == len(held_out)
    for file in list(Path("moved/images/train").iterdir()):
        cv2.imwrite(str(file.with_suffix(".jpg")), cv2.resize(cv2.imread(str(file)), (120, 120)))
        file.unlink()
    assert scored("--data", "moved") == len(held_out)
    # This split by the user has training images on the wrong side.
    write("moved/data.yaml", "val: images/train\nnames: [disc, square, triangle]")
    assert scored("--data", "moved") == len(held_out) + 10
    Path("m/images.json").unlink()  # as earlier releases left a model
    Path("all").rename("data")
    assert "no record of its images" in nasyolo("val", "m/model.onnx", status=2).stderr
    for file in list(Path("data").rglob("003?.*")):
        file.unlink()
    assert scored() == len(held_out)
