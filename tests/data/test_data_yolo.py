"""YOLO datasets as tools export them and people move them."""

import shutil
from pathlib import Path

import pytest
from datasets import CLASSES, SET, TRUTH, contents, edit, written
from helpers import write

from nasyolo.data import read_dataset
from nasyolo.utils.errors import InputError


def split_first():
    """Write a YOLO dataset with train/images and valid/images, as Roboflow exports it."""
    written("yolo")
    for kind in ("images", "labels"):
        for split, folder in (("train", "train"), ("val", "valid")):
            (SET / folder).mkdir(exist_ok=True)
            (SET / kind / split).rename(SET / folder / kind)


@pytest.mark.parametrize(
    "paths",
    [
        "train: train/images\nval: valid/images",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "train: ./train\nvalid: ./valid/",
        "train: set/train/images\nval: set/valid/images",
        "train: Pets-3/train/images\nval: Pets-3/valid/images",
        "path: /content/Pets-3\ntrain: /content/Pets-3/train/images\nval: /content/Pets-3/valid/images",
        "path: C:\\Users\\me\\pets\ntrain: train\\images\nval: valid\\images",
        "path: set\nTrain: Train/Images\nVal: Valid/Images",
        "path: .\ntrain: [train/images]\nval: valid/images\nvalid: valid/images\ntest:",
    ],
)
def test_paths_to_splits(paths):
    split_first()
    write(SET / "data.yaml", f"{paths}\nnames: {CLASSES}")
    assert contents(read_dataset(SET)) == TRUTH


def test_a_path_from_the_top_of_a_project():
    written("yolo")
    file = write("configs/pets.yaml", f"path: set\ntrain: images/train\nval: images/val\nnames: {CLASSES}")
    assert contents(read_dataset(file)) == TRUTH


def test_a_path_with_two_readings_is_refused():
    split_first()
    shutil.copytree(SET / "train", "train")
    write(SET / "data.yaml", f"val: ../valid/images\ntrain: ../train/images\nnames: {CLASSES}")
    with pytest.raises(InputError, match=r"data.yaml, line 2, in train: '../train/images' could be .* or "):
        read_dataset(SET)


@pytest.mark.parametrize(
    "line",
    [
        "../images/val/c.jpg",
        "images/val/c.jpg",
        "/old/set/images/val/c.jpg",
        '"D:\\set\\images\\val\\c.jpg"',
        "images/val",
    ],
)
def test_lines_of_a_list(line):
    edit(written("yolo") / "data.yaml", "images/val", "lists/val.txt")
    write(SET / "lists/val.txt", f"\n{line}\t\n")
    assert contents(read_dataset(SET)) == TRUTH


def test_a_dead_path_through_a_folder_called_test():
    written("yolo")
    write(SET / "data.yaml", f"path: /home/me/test/pets\ntrain: images\nnames: {CLASSES}")
    assert contents(read_dataset(SET, to_train=False)) == {"train": TRUTH["train"] | TRUTH["val"]}


def test_a_copy_is_not_passed_over_for_its_original():
    edit(written("yolo") / "data.yaml", "train:", f"path: {SET.resolve()}\ntrain:")
    assert contents(read_dataset(SET)) == TRUTH
    with pytest.raises(InputError, match="could be"):
        read_dataset(shutil.copytree(SET, Path("copy")))


def test_darknets_lists():
    (written("yolo") / "data.yaml").unlink()
    for file in [*SET.glob("images/*/*"), *SET.glob("labels/*/*")]:
        (SET / "obj").mkdir(exist_ok=True)
        file.rename(SET / "obj" / file.name)
    write(SET / "obj.names", "cat\ndog")
    for split, name in (("train", "train"), ("val", "valid")):
        write(SET / f"{name}.txt", "".join(f"data/obj/{stem}.jpg\n" for stem in TRUTH[split]))
    assert contents(read_dataset(SET)) == TRUTH


def test_a_list_of_folders():
    written("yolo")
    for kind, suffix in (("images", "jpg"), ("labels", "txt")):
        (SET / kind / "vol2").mkdir()
        (SET / kind / f"train/b.{suffix}").rename(SET / kind / f"vol2/b.{suffix}")
    edit(SET / "data.yaml", "images/train", "\n  - images/train\n  - images/vol2")
    assert contents(read_dataset(SET)) == TRUTH


@pytest.mark.parametrize(
    ("names", "file"),
    [
        ("names: classes.txt", "classes.txt"),
        ("", "classes.txt"),
        ("nc: 2", "labels/train/classes.txt"),
        ("", "obj.names"),
    ],
)
def test_names_in_a_file(names, file):
    edit(written("yolo") / "data.yaml", f"names: {CLASSES}", names)
    write(SET / file, "cat\ndog\n\n")
    dataset = read_dataset(SET)
    assert (list(dataset.classes), contents(dataset), dataset.problems) == (CLASSES, TRUTH, ())


@pytest.mark.parametrize("file", ["data.yaml", "classes.txt"])
def test_an_empty_file_of_names_is_named(file):
    (written("yolo") / "data.yaml").unlink()
    write(SET / file, "")
    with pytest.raises(InputError, match=f"{file}: the file is empty"):
        read_dataset(SET)


def test_keypoints_are_not_taken_for_a_polygon():
    edit(written("yolo") / "data.yaml", "names", "kpt_shape: [2, 2]\nnames")
    write(SET / "labels/val/c.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6")
    assert contents(read_dataset(SET)) == TRUTH


def test_unpaired_files_are_counted():
    (written("yolo") / "labels/train/empty.txt").rename(SET / "labels/train/gone.txt")
    dataset = read_dataset(SET)
    assert contents(dataset) == TRUTH
    assert [problem.split(": 1")[0] for problem in dataset.problems] == [
        "Images with no label file, counted as background",
        "Label files with no image, left out",
    ]


def test_no_labels_at_all_says_where_they_were_expected():
    shutil.rmtree(written("yolo") / "labels")
    with pytest.raises(InputError, match=r"no labelled objects .* would be in .*labels.train.a\.txt"):
        read_dataset(SET)
