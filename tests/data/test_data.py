"""The contract that every registered format must meet, and the common forms of each."""

import json
import re
import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from datasets import CLASSES, FIRST_BOX, HEIGHT, SET, TRAIN_JSON, TRUTH, WIDTH, contents, edit, written
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from nasyolo.data import FORMATS, read_dataset
from nasyolo.data.images import read_header, read_rgb
from nasyolo.utils.errors import InputError

every_format = pytest.mark.parametrize("name", FORMATS)


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        *((name, "") for name in FORMATS),
        ("yolo", "data.yaml"),
        ("coco", "annotations/instances_train2017.json"),
        ("coco", "annotations/instances_val2017.json"),
        ("voc", "Annotations"),
        ("voc", "ImageSets/Main/train.txt"),
    ],
)
def test_found_from_a_folder_or_a_file(name, inside):
    dataset = read_dataset(written(name) / inside)
    assert (dataset.format, contents(dataset), dataset.problems) == (name, TRUTH, ())
    assert list(dataset.classes[:2]) == (["pedestrian", "people"] if name == "visdrone" else CLASSES)


@every_format
def test_a_reader_leaves_other_formats_and_empty_folders_alone(name):
    Path("empty").mkdir()
    for folder in [Path("empty"), *(written(other, root=Path(other)) for other in FORMATS if other != name)]:
        assert resolve_name(FORMATS[name])(folder.absolute(), with_test=True) is None


boxes = st.tuples(st.integers(0, 1), st.integers(0, 39), st.integers(0, 19), st.integers(40, 80), st.integers(20, 40))


@every_format
@settings(max_examples=15)
@given(images=st.lists(st.lists(boxes, unique=True, max_size=6), min_size=4, max_size=4))
def test_any_boxes_come_back(name, images):
    truth = TRUTH | {"val": TRUTH["val"] | dict(zip("defg", images, strict=True))}
    assert contents(read_dataset(written(name, truth))) == truth


@every_format
def test_files_saved_on_windows_or_a_mac_read_the_same(name):
    for file in [path for path in written(name).rglob("*") if path.is_file()]:
        if file.suffix != ".jpg":
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        file.with_name(f"._{file.name}").write_bytes(b"\x00\x05\x16\x07\xff")
    assert contents(read_dataset(SET)) == TRUTH


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (": images", ": ../images"),
        ("train:", "path: /home/someone/set\ntrain:"),
        ("train:", "path: ../datasets/old_name\ntrain:"),
        ("images/", "images\\"),
        ("val:", "valid:"),
        (str(CLASSES), "{1: dog, 0: cat}"),
        ("images/val", "val.txt"),
        ("images/val", "[images/val]"),
        ("names", "test: images/test\ndownload: exit()\nnames"),
    ],
)
def test_forms_of_data_yaml(old, new):
    edit(written("yolo") / "data.yaml", old, new)
    write(SET / "val.txt", "./images/val/c.jpg\n")
    assert contents(read_dataset(SET)) == TRUTH


def test_yolo_without_a_yaml_and_with_polygons_and_confidences():
    (written("yolo") / "data.yaml").unlink()
    write(SET / "classes.txt", "cat\ndog\n")
    write(SET / "labels/val/c.txt", "0 0.25 0.25 0.75 0.3 0.5 0.75")
    write(SET / "labels/train/b.txt", "1\t0.125 0.125 0.25 0.25 0.93")
    assert contents(read_dataset(SET)) == TRUTH


def test_coco_as_roboflow_exports_it():
    written("coco")
    for split, folder, offset in (("train", "train", 0), ("val", "valid", 10)):
        content = json.loads((SET / f"annotations/instances_{split}2017.json").read_text())
        for category in content["categories"]:
            category.update(id=category["id"] + offset, supercategory="pets")
        for annotation in content["annotations"]:
            annotation["category_id"] += offset
        content["categories"].append({"id": 0, "name": "pets", "supercategory": "none"})
        write((SET / f"{split}2017").rename(SET / folder) / "_annotations.coco.json", json.dumps(content))
    shutil.rmtree(SET / "annotations")
    dataset = read_dataset(SET)
    assert (list(dataset.classes), contents(dataset)) == (CLASSES, TRUTH)


def test_coco_names_lose_stray_spaces_and_an_emptied_split_is_refused():
    written("coco")
    edit(TRAIN_JSON, '"cat"', '" cat "')
    assert list(read_dataset(SET).classes) == CLASSES
    write(SET / "annotations/instances_val2017.json", "")
    with pytest.raises(InputError, match=r"instances_val2017\.json, line 1: this is not valid JSON"):
        read_dataset(SET)


def test_voc_with_xml_beside_the_images():
    written("voc")
    for split, images in TRUTH.items():
        (Path("flat") / split).mkdir(parents=True)
        for file in (file for name in images for file in SET.glob(f"*/{name}.*")):
            file.rename(Path("flat") / split / file.name)
    assert contents(read_dataset(Path("flat"))) == TRUTH


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("coco", TRAIN_JSON, '"bbox": [10,', '"iscrowd": 1, "bbox": [10,'),
        ("voc", "set/Annotations/a.xml", "cat</name>", "cat</name><difficult>1</difficult>"),
    ],
)
def test_crowds_and_difficult_objects_are_flagged(name, file, old, new):
    written(name)
    edit(file, old, new)
    assert read_dataset(SET).splits["train"][0].ignored.tolist() == [True, False]


@every_format
def test_a_flawed_box_is_mended_or_dropped_alone_and_counted(name):
    flawed = [(0, 5, 5, 5, 20), (0, 20, 10, 60, 30), (0, 20, 10, 60, 30), (1, 50, 20, WIDTH + 2, HEIGHT + 1)]
    dataset = read_dataset(written(name, TRUTH | {"val": {"c": flawed}}))
    assert contents(dataset)["val"]["c"] == [(0, 20, 10, 60, 30), (1, 50, 20, WIDTH, HEIGHT)]
    empty, repeated = sorted(dataset.problems)
    word, first, third = FIRST_BOX[name]
    assert re.fullmatch(rf"Boxes with no area, dropped: 1, first in .*, {word} {first}\.", empty)
    assert re.fullmatch(rf"Repeated boxes, dropped: 1, first in .*, {word} {third}\.", repeated)


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "expected"),
    [
        ("yolo", "set/labels/train/a.txt", "1 0.75", "1 60", r"a.txt, line 2: 60 looks like pixels"),
        ("yolo", "set/labels/train/a.txt", "1 0.75", "2 0.75", r"a.txt, line 2: class 2 is not among the 2"),
        ("yolo", "set/labels/train/a.txt", "1 0.75", "1 0,75", r"a.txt, line 2: expected a number, found '0,75'"),
        ("yolo", "set/data.yaml", "images/val", "images/vall", r"data.yaml, line 2, in val: .* was not found"),
        ("yolo", "set/data.yaml", "names", "nc: 3\nnames", "3 classes, but `names` has 2"),
        ("yolo", "set/labels/val/c.txt", "0 0.5 0.5 0.5 0.5", "", "no labelled objects were found in the val split"),
        ("coco", TRAIN_JSON, '"category_id": 1', '"category_id": 2', "annotation 0: the file lists no category_id 2"),
        ("yolo", "set/data.yaml", "'dog'", "''", "class 1, counting from 0, has no name"),
        ("coco", TRAIN_JSON, '"dog"', "null", "class 1, counting from 0, has no name"),
        ("coco", TRAIN_JSON, '"name": "dog"', '"title": "dog"', r"^\S+train2017.json: an entry has no `name`"),
        ("coco", TRAIN_JSON, "b.jpg", "gone.jpg", "the image 'gone.jpg' was not found"),
        ("coco", TRAIN_JSON, "}]}", "}]", "not valid JSON"),
        ("voc", "set/Annotations/a.xml", "<xmin>10</xmin>", "", r"a.xml, object 1, <bndbox>: expected a number"),
        ("voc", "set/Annotations/a.xml", "</annotation>", "", r"a.xml: this XML cannot be read"),
        ("voc", "set/ImageSets/Main/val.txt", "c", "z", r"val.txt, line 1: there is no annotation file 'z.xml'"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(name, file, old, new, expected):
    written(name)
    edit(file, old, new)
    with pytest.raises(InputError, match=expected):
        read_dataset(SET)


@pytest.mark.parametrize(
    ("size", "problems"), [((0, 0), 0), ((80, 40), 0), ((640, 480), 1), ((8, 4), 1), (("", "?"), 0)]
)
def test_a_wrong_stated_size_changes_no_box(size, problems):
    stated = "<annotation><size><width>{}</width><height>{}</height></size>".format(*size)
    edit(written("voc") / "Annotations/a.xml", "<annotation>", stated)
    write(SET / "classes.txt", "cat\ndog")
    dataset = read_dataset(SET)
    assert (contents(dataset), len(dataset.problems)) == (TRUTH, problems)


def test_an_image_shrunk_since_its_size_was_stated_is_refused():
    written("coco")
    edit(TRAIN_JSON, '"a.jpg"', '"a.jpg", "width": 80, "height": 40')
    Image.new("RGB", (64, 32)).save(SET / "train2017/a.jpg")
    with pytest.raises(InputError, match=r"for an image of 80×40, but a\.jpg is 64×32"):
        read_dataset(SET)


def test_labels_made_for_larger_images_are_refused():
    with pytest.raises(InputError, match="resized after labelling"):
        read_dataset(written("voc", TRUTH | {"val": {"c": [(0, 70 + n, 30, 200, 90) for n in range(9)]}}))


@every_format
def test_a_missing_validation_split_is_made_with_the_rare_class_on_both_sides(name):
    images = {f"i{n}": [(int(n < 2), 0, 0, 9, 9)] for n in range(22)}
    dataset = read_dataset(written(name, {"train": images}))
    train, val = (contents(dataset)[split] for split in ("train", "val"))
    assert (len(train), len(val), train | val) == (17, 5, images)
    assert ("i0" in train) != ("i1" in train)
    assert "no validation split" in dataset.problems[0]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_size_and_pixels_agree_on_exif_rotation(suffix):
    exif, path = Image.Exif(), Path(f"turned{suffix}")
    exif[0x0112] = 6
    Image.new("RGB", (WIDTH, HEIGHT), "red").save(path, exif=exif)
    pixels = read_rgb(path)
    assert read_header(path)[:2] == pixels.shape[:2] == (WIDTH, HEIGHT)
    np.testing.assert_allclose(pixels[9, 9], (255, 0, 0), atol=3)


def test_the_fingerprint_follows_the_content_and_not_the_place():
    before = read_dataset(written("yolo")).fingerprint
    moved = SET.rename("moved")
    assert read_dataset(moved).fingerprint == before
    Image.new("RGB", (WIDTH, HEIGHT), "red").save(moved / "images/val/c.jpg")
    assert read_dataset(moved).fingerprint != before


@pytest.mark.parametrize(
    ("folder", "name", "images", "boxes"),
    [
        ("bccd", "voc", [205, 87, 72], 4888 - 2),
        ("aquarium", "yolo", [448, 127, 63], 3324 + 909 + 584 - 2),
        ("hit-uav", "coco", [420, 160], 4001 + 1338),
    ],
)
def test_real_datasets_have_their_published_counts(real_data, nasyolo, folder, name, images, boxes):
    data = json.loads(nasyolo("check", "--data", real_data / folder, "--json").stdout)["data"]
    splits = data["splits"].values()
    assert (data["format"], [s["images"] for s in splits], sum(s["boxes"] for s in splits)) == (name, images, boxes)
