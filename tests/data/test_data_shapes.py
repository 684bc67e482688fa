"""The shapes and layouts that only some formats have."""

import json
import shutil
from pathlib import Path

import pytest
from datasets import SET, TRAIN_JSON, TRUTH, contents, edit, image, written
from helpers import write

from nasyolo.data import read_dataset
from nasyolo.utils.errors import InputError


def boxes(split="train", name="b"):
    return contents(read_dataset(SET, to_train=False))[split][name]


def test_labelme_shapes_become_boxes_and_a_group_is_one_object():
    shapes = [
        {"label": "cat", "points": [[20, 20], [23, 24]], "shape_type": "circle"},
        {"label": "dog", "points": [[1, 2], [9, 3], [4, 8]], "group_id": 0},
        {"label": "nose", "points": [[5, 5]], "shape_type": "point", "group_id": 0},
        {"label": "dog", "points": [[30, 9], [40, 9], [35, 12]], "shape_type": "polygon", "group_id": 0},
    ]
    write(written("labelme") / "train/b.json", json.dumps({"shapes": shapes, "imagePath": "..\\old\\x.jpg"}))
    assert boxes() == [(0, 15, 15, 25, 25), (1, 1, 2, 40, 12)]
    assert read_dataset(SET).classes == ("cat", "dog")
    write(SET / "train/b.json", '{"shapes": [')
    with pytest.raises(InputError, match=r"b\.json, line 1"):
        read_dataset(SET)


def test_cvat_shapes_become_boxes():
    shapes = (
        '<ellipse label="cat" cx="40" cy="20" rx="10" ry="4" rotation="90"/><tag label="night"/>'
        '<mask label="dog" left="3" top="4" width="10" height="6"/><polygon label="cat" points="1,9;7,2;5,5"/>'
        '<box label="dog" xtl="10" ytl="15" xbr="30" ybr="25" rotation="90"/><points label="eye" points="1,1"/>'
    )
    edit(written("cvat") / "annotations.xml", '<box label="dog" xtl="0" ytl="0" xbr="20" ybr="10"/>', shapes)
    assert boxes() == [(0, 36, 10, 44, 30), (1, 3, 4, 13, 10), (0, 1, 2, 7, 9), (1, 15, 10, 25, 30)]
    edit(SET / "annotations.xml", '"b.jpg" subset="train"', '"b.jpg" subset="later"')
    with pytest.raises(InputError, match="subset 'later' holds 1 images"):
        read_dataset(SET)


def test_cvat_tracks_give_boxes_while_the_object_is_in_view():
    for frame in range(2):
        image(SET / f"images/frame_00000{frame}.PNG")
    track = "".join(f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="9" ybr="8"/>' for n in range(2))
    write(SET / "annotations.xml", f'<annotations><track label="dog">{track}</track></annotations>')
    assert [boxes(name=f"frame_00000{frame}") for frame in range(2)] == [[(1, 1, 2, 9, 8)], []]


def test_a_rotated_voc_box_has_its_angle_in_radians():
    shape = "<cx>40</cx><cy>20</cy><w>30</w><h>10</h><angle>1.570796</angle>"
    text = f"<annotation><object><name>dog</name><robndbox>{shape}</robndbox></object></annotation>"
    write(written("voc") / "Annotations/b.xml", text)
    assert boxes() == [(1, 35, 5, 45, 35)]


def test_ndjson_takes_polygons_and_never_fetches_an_image():
    line = {"type": "Image", "file": "x.jpg", "url": "http://127.0.0.1:9/x.jpg", "split": "train"}
    with (written("ndjson") / "pets.ndjson").open("a") as file:
        file.write(json.dumps(line | {"annotations": {"segments": [[1, 0.1, 0.1, 0.5, 0.2, 0.3, 0.6]]}}))
    with pytest.raises(InputError, match=r"line 6: the image 'x\.jpg' was not found, and nasyolo does not download"):
        read_dataset(SET)
    image(SET / "images/train/x.jpg")
    assert boxes(name="x") == [(1, 8, 4, 40, 24)]


def test_yolo_ids_may_have_gaps_and_the_yaml_no_splits():
    write(written("yolo") / "data.yaml", "names: {7: dog, 0: cat}")
    for file in (SET / "labels").rglob("*.txt"):
        write(file, "".join(f"7{row[1:]}" if row[0] == "1" else row for row in file.read_text().splitlines(True)))
    image(SET / "runs/plot.jpg")
    assert contents(read_dataset(SET)) == TRUTH


@pytest.mark.parametrize("given", ["", "annotations/person_keypoints_train2017.json"])
def test_coco_keypoint_files_give_their_boxes(given):
    for file in list((written("coco") / "annotations").iterdir()):
        edit(file, '"bbox"', '"keypoints": [1, 2, 2], "bbox"')
        file.rename(file.with_name(file.name.replace("instances", "person_keypoints")))
    assert contents(read_dataset(SET / given)) == TRUTH


def test_a_panoptic_file_gives_its_things():
    shutil.rmtree(written("coco") / "annotations")
    segments = [{"category_id": 1, "bbox": [0, 0, 80, 9]}, {"category_id": 2, "bbox": [1, 2, 3, 4], "iscrowd": 0}]
    content = {
        "images": [{"id": 3, "file_name": "b.jpg"}],
        "annotations": [{"image_id": 3, "file_name": "b.png", "segments_info": segments}],
        "categories": [{"id": 1, "name": "sky", "isthing": 0}, {"id": 2, "name": "dog", "isthing": 1}],
    }
    write(SET / "annotations/panoptic_train2017.json", json.dumps(content))
    assert boxes() == [(1, 1, 2, 4, 6)]


def test_a_misspelt_coco_key_is_named():
    written("coco")
    edit(TRAIN_JSON, "file_name", "filename")
    with pytest.raises(InputError, match=rf"{Path(TRAIN_JSON).name}: an entry has no `file_name`"):
        read_dataset(SET)
