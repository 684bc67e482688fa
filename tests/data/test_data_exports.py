"""Exports that could be read in more than one way. Each gives the right boxes, or an error that names the cause."""

import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from datasets import HEIGHT, SET, TRAIN_JSON, TRUTH, WIDTH, edit, image, written
from helpers import write
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from nasyolo.data import FORMATS
from nasyolo.data.images import read_rgb

CASES = Path(__file__).parents[3] / "shared" / "cases"
CAT, DOG = ("cat", 10, 5, 30, 25, 0), ("dog", 40, 10, 80, 40, 0)
ROW = "0 0.3 0.4 0.2 0.3"
BOX = ("cat", 16, 10, 32, 22, 0)


@pytest.fixture
def refusal(nasyolo):
    return lambda data=SET: " ".join(nasyolo("check", "--data", data, status=2).stderr.split())


def with_rows(*endings, start=ROW):
    for file in (written("yolo") / "labels").rglob("*.txt"):
        write(
            file,
            "".join(f"{start} {ending}\n" for ending in endings[:1] if file.stem != "c") or f"{start} {endings[-1]}",
        )
    return SET


@pytest.mark.parametrize("name", FORMATS)
def test_check_writes_what_pycocotools_reads(nasyolo, name):
    nasyolo("check", "--data", written(name, TRUTH | {"test": {"t": [(1, 1, 2, 9, 8)]}}), "--coco", "out")
    assert sorted(file.name for file in Path("out").iterdir()) == ["test.json", "train.json", "val.json"]
    train = COCO("out/train.json")
    assert [box["bbox"] for box in train.loadAnns(train.getAnnIds(1))] == [[10, 5, 20, 20], [40, 10, 40, 30]]
    assert all((row["width"], row["height"]) == Image.open(row["file_name"]).size for row in train.imgs.values())
    assert "never overwritten" in nasyolo("check", "--data", SET, "--coco", "out", status=2).stderr
    assert "never writes" in nasyolo("check", "--data", SET, "--coco", SET / "out", status=2).stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cvat_coco_rotation", [("cat", 45, 20, 55, 60, 0)] * 5),
        ("label_studio_notes_ids", [("cat", 10, 20, 50, 40, 0), ("dog", 60, 50, 90, 70, 0)] * 5),
        ("voc_reversed_corners", [("cat", 10, 20, 50, 40, 0), ("dog", 60, 50, 90, 70, 0)] * 5),
        ("label_studio_mixed_category_ids", [("cat", 10, 20, 50, 40, 0)] * 5),
        ("avif_mixed", [("cat", 10, 20, 50, 40, 0)] * 7),
        ("float_tiff", [("cat", 10, 20, 50, 40, 0)] * 5),
        *(
            (name, [("cat", 10, 20, 50, 40, 0)] * 5)
            for name in (
                "supervision_yaml",
                "yolo_ids_from_one",
                "voc_robndbox",
                "labelme_json",
                "cvat_xml",
                "ndjson",
                "zip_file",
            )
        ),
        ("coco_near_miss_keys", "train.json: a COCO file needs the key `annotations`"),
        ("cvat_masks_as_crowds", "every 'dog' has `iscrowd: 1`"),
        ("pose_rows_without_kpt_shape", "kpt_shape"),
        ("multispectral_pages", "10 channels"),
        ("cvat_project_subsets", "subset 'default'"),
    ],
)
def test_the_shared_cases(as_read, refusal, name, expected):
    if not CASES.is_dir():
        pytest.skip(f"the awkward exports are not at {CASES}")
    if isinstance(expected, str):
        assert expected in refusal(CASES / name)
    else:
        assert [row for split in as_read(CASES / name).values() for rows in split.values() for row in rows] == expected


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ('"attributes": {"rotation": 45}', ("cat", 6, 1, 34, 29, 0)),
        ('"attributes": {"rotation": 0.0}', CAT),
        ('"ignore": 1', (*CAT[:5], 1)),
        ('"iscrowd": "true"', (*CAT[:5], 1)),
        ('"iscrowd": 1, "segmentation": {"counts": []}', (*CAT[:5], 1)),
        ('"iscrowd": 1, "segmentation": {"counts": []}, "attributes": {"occluded": false}', CAT),
    ],
)
def test_cocos_flags_and_attributes(as_read, addition, expected):
    written("coco")
    edit(TRAIN_JSON, '"bbox": [10,', f'{addition}, "bbox": [10,')
    assert as_read(SET)["train"]["a.jpg"] == [expected, DOG]


def test_a_rotated_box_in_cvats_voc(as_read):
    attributes = "<attributes><attribute><name>rotation</name><value>270.0</value></attribute></attributes>"
    edit(written("voc") / "Annotations/c.xml", "</name>", f"</name>{attributes}")
    assert as_read(SET)["val"]["c.jpg"] == [("cat", 30, 0, 50, 40, 0)]


def test_a_class_of_nothing_but_masked_crowds(refusal):
    written("coco")
    edit(TRAIN_JSON, '"category_id": 5,', '"category_id": 5, "iscrowd": 1, "segmentation": {"counts": []},')
    assert "every 'dog' has `iscrowd: 1`" in refusal()


@pytest.mark.parametrize("name", FORMATS)
def test_a_box_dragged_from_any_corner(as_read, name):
    rows = as_read(written(name, TRUTH | {"val": {"c": [(0, 30, 25, 10, 5), (0, 70, 10, 40, 30)]}}))["val"]["c.jpg"]
    assert [row[1:5] for row in rows] == [(10, 5, 30, 25), (40, 10, 70, 30)]


def test_label_studios_ids_are_those_of_its_notes(as_read):
    (written("yolo") / "data.yaml").unlink()
    write(SET / "classes.txt", "ant\ndog\ncat\n")
    categories = [{"id": number, "name": name} for number, name in ((7, "ant"), (1, "dog"), ("0", "cat"))]
    write(SET / "notes.json", json.dumps({"categories": categories}))
    assert as_read(SET)["train"]["a.jpg"] == [CAT, DOG]


@pytest.mark.parametrize(
    ("notes", "expected"), [('{"categories": [],}', "not valid JSON"), ('{"categories": [{"id": 0}]}', "different")]
)
def test_damaged_label_studio_notes_do_not_swap_the_classes(refusal, notes, expected):
    (written("yolo") / "data.yaml").unlink()
    write(SET / "classes.txt", "dog\ncat\n")
    write(SET / "notes.json", notes)
    assert re.search(rf"notes\.json.*{expected}", refusal())


@pytest.mark.parametrize(
    "endings",
    [("0.91",), ("17",), ("0.91 1",), ("0.91 1", "0.35 23"), ("3 0.91",), ("0.3 0.4 2 0 0 0", "0.25 0.3 1 0.35 0.5 2")],
)
def test_what_follows_a_box_is_dropped(as_read, endings):
    assert as_read(with_rows(*endings))["val"]["c.jpg"] == [BOX]


@pytest.mark.parametrize("ending", ["", "0.91", "12", "0.91 12"])
def test_what_follows_a_polygon_is_dropped(as_read, ending):
    assert as_read(with_rows(ending, start="0 0.2 0.25 0.4 0.3 0.35 0.55 0.25 0.5"))["val"]["c.jpg"] == [BOX]


def test_keypoints_or_a_polygon_must_be_told(as_read, refusal):
    assert "kpt_shape" in refusal(with_rows("0.25 0.3 0.35 0.5"))
    edit(SET / "data.yaml", "names", "task: segment\nnames")
    assert as_read(SET)["val"]["c.jpg"] == [("cat", 16, 12, 28, 20, 0)]


def test_a_turned_box_in_the_middle_is_no_pose(as_read):
    assert as_read(with_rows("", start="0 0.5 0.4 0.6 0.5 0.5 0.6 0.4 0.5"))["val"]["c.jpg"] == [
        ("cat", 32, 16, 48, 24, 0)
    ]


def test_a_confidence_before_the_box_is_refused(refusal):
    assert "before the box" in refusal(with_rows("", start="0 0.95 0.3 0.4 0.2 0.3"))


@pytest.mark.parametrize("pages", [3, 6])
def test_a_tiff_of_several_bands_is_refused(refusal, pages):
    (file := written("yolo") / "images/val/c.jpg").unlink()
    cv2.imwritemulti(str(file.with_suffix(".tif")), [np.full((HEIGHT, WIDTH), n, np.uint8) for n in range(pages)])
    assert f"has {pages} channels" in refusal()


@pytest.mark.parametrize("name", ["yolo", "coco", "voc"])
def test_a_subset_that_is_no_split_is_refused(refusal, name):
    written(name, TRUTH | {"default": {"d": [(0, 1, 1, 9, 9)]}})
    if name == "yolo":
        edit(SET / "data.yaml", "images/default", write(SET / "default.txt", "images/default/d.jpg").name)
    assert "subset 'default" in refusal()


@pytest.mark.parametrize("name", ["yolo", "visdrone"])
def test_a_labelled_image_is_read_or_named_whatever_its_format(as_read, refusal, name):
    (file := next(written(name).rglob("a.jpg"))).unlink()
    image(file.with_suffix(".avif"))
    assert len(as_read(SET)["train"]["a.avif"]) == 2
    shutil.move(file.with_suffix(".avif"), file.with_suffix(".heic"))
    assert "cannot read .heic" in refusal()


def labelled_as_stored(orientation, box):
    """Write an 80×40 image with a white box and an EXIF rotation, and labels that state the unrotated size."""
    file, exif = written("voc", TRUTH | {"val": {"c": [(0, *box)]}}) / "JPEGImages/c.jpg", Image.Exif()
    exif[0x0112], stored = orientation, Image.new("L", (WIDTH, HEIGHT))
    stored.paste(255, box)
    stored.save(file, exif=exif, quality=100)
    edit(SET / "Annotations/c.xml", "<annotation>", "<annotation><size><width>80</width><height>40</height></size>")
    return file


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_the_exif_rotation_turn_with_the_image(as_read, orientation):
    upright = ImageOps.exif_transpose(Image.open(labelled_as_stored(orientation, (48, 8, 72, 24))))
    assert as_read(SET)["val"]["c.jpg"] == [("cat", *upright.point(lambda value: 255 * (value > 127)).getbbox(), 0)]


def test_boxes_that_fit_only_the_upright_image_stay(as_read):
    labelled_as_stored(6, (8, 50, 24, 72))
    assert as_read(SET)["val"]["c.jpg"] == [("cat", 8, 50, 24, 72, 0)]


def test_boxes_that_fit_either_way_are_refused(refusal):
    labelled_as_stored(6, (8, 8, 24, 32))
    assert "EXIF rotation" in refusal()


def test_an_image_enlarged_since_it_was_labelled_is_refused(refusal):
    written("coco")
    edit(TRAIN_JSON, '"a.jpg"', '"a.jpg", "width": 80, "height": 40')
    Image.new("RGB", (160, 80)).save(SET / "train2017/a.jpg")
    assert "for an image of 80×40" in refusal()


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", np.uint16), (".tif", np.uint16), (".tif", np.float32)])
def test_a_thermal_image_keeps_its_contrast(suffix, dtype):
    pixels = np.random.default_rng(0).normal(7800, 5, (HEIGHT, WIDTH))
    pixels[10:20, 30:40] += 300
    pixels[3, 3], pixels[30, 70], pixels[:, :2] = 40000, 100, 0 if dtype == np.uint16 else np.nan  # faults and no data
    cv2.imwrite(f"a{suffix}", pixels.astype(dtype))
    read = read_rgb(Path(f"a{suffix}"))
    assert read[10:20, 30:40].mean() - read[25:, 5:60].mean() > 230
