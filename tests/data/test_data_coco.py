"""COCO JSON datasets as tools export them and people move them."""

import json
from pathlib import Path

import pytest
from datasets import SET, TRAIN_JSON, TRUTH, contents, edit, written
from helpers import write

from nasyolo.data import read_dataset
from nasyolo.utils.errors import InputError


@pytest.mark.parametrize(
    ("file", "images"), [("labels.json", "data"), ("annotations/instances_default.json", "images")]
)
def test_coco_as_fiftyone_and_cvat_export_each_split(file, images):
    written("coco")
    for split, folder in (("train", "train"), ("val", "validation")):
        write(Path("export", folder, file), (SET / f"annotations/instances_{split}2017.json").read_text())
        (SET / f"{split}2017").rename(Path("export", folder, images))
    assert contents(read_dataset(Path("export"))) == contents(read_dataset(Path("export/train", file))) == TRUTH


@pytest.mark.parametrize("name", ["train2017/b.jpg", "train2017\\b.jpg", "C:\\pets\\b.jpg", "/old/b.jpg", "./B.JPG"])
def test_coco_file_names(name):
    written("coco")
    edit(TRAIN_JSON, '"b.jpg"', json.dumps(name))
    assert contents(read_dataset(SET)) == TRUTH


def test_coco_images_in_folders_of_their_own():
    (written("coco") / "train2017/night").mkdir()
    (SET / "train2017/b.jpg").rename(SET / "train2017/night/b.jpg")
    edit(TRAIN_JSON, '"b.jpg"', '"night\\\\b.jpg"')
    assert contents(read_dataset(SET)) == TRUTH


def test_coco_names_that_lost_their_folders_are_not_taken_for_one_image():
    written("coco")
    edit(TRAIN_JSON, '"b.jpg"', '"night/a.jpg"')
    with pytest.raises(InputError, match="could both be"):
        read_dataset(SET)


def test_coco_ids_stored_as_text_keep_the_order_of_the_classes():
    written("coco")
    for old, new in (('id": 5', 'id": "10"'), ('"id": 1, "name', '"id": "2", "name'), ('y_id": 1', 'y_id": "2"')):
        edit(TRAIN_JSON, old, new)
    dataset = read_dataset(SET)
    assert (dataset.classes, contents(dataset)) == (("cat", "dog"), TRUTH)


def test_coco_ids_swapped_in_one_split_and_a_polygon_for_a_box():
    written("coco")
    content = {
        "images": [{"id": "c", "file_name": "c.jpg"}],
        "annotations": [{"image_id": "c", "category_id": 1, "bbox": [], "segmentation": [[20, 10, 60, 12, 40, 30]]}],
        "categories": [{"id": 0, "name": "dog"}, {"id": 1, "name": "cat"}],
    }
    write(SET / "annotations/instances_val2017.json", json.dumps(content))
    write(SET / "annotations/instances_test2017.json", json.dumps(content | {"images": [], "annotations": []}))
    assert contents(read_dataset(SET)) == TRUTH
