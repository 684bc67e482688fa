"""Datasets as tools export them and people move them. Each must give the clean dataset's boxes, or a clear error."""

import json
import os
import shutil
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from datasets import CLASSES, HEIGHT, SET, TRAIN_JSON, TRUTH, WIDTH, WRITERS, contents, edit, image, written
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nasyolo.data import FORMATS, read_dataset
from nasyolo.data.images import read_rgb
from nasyolo.errors import InputError
from nasyolo.training.metrics import coco_metrics

every_format = pytest.mark.parametrize("name", FORMATS)
posix = pytest.mark.skipif(os.name == "nt", reason="POSIX links and modes")
VISDRONE_LABELS = SET / "VisDrone2019-DET-val/annotations/c.txt"


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def split_first():
    """train/images and valid/images, as Roboflow has them."""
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


def test_a_folder_of_test_tubes_is_no_test_split():
    shutil.rmtree(written("voc") / "ImageSets")
    (SET / "test_tube").mkdir()
    (SET / "Annotations/c.xml").rename(SET / "test_tube/c.xml")
    write(SET / "notes.xml", "")
    assert list(read_dataset(SET, to_train=False).splits) == ["train"]


@pytest.mark.parametrize(
    ("file", "images"), [("labels.json", "data"), ("annotations/instances_default.json", "images")]
)
def test_coco_as_fiftyone_and_cvat_export_each_split(file, images):
    written("coco")
    for split, folder in (("train", "train"), ("val", "validation")):
        write(Path("own", folder, file), (SET / f"annotations/instances_{split}2017.json").read_text())
        (SET / f"{split}2017").rename(Path("own", folder, images))
    assert contents(read_dataset(Path("own"))) == contents(read_dataset(Path("own/train", file))) == TRUTH


def test_a_listed_voc_image_with_no_xml_is_background():
    (written("voc") / "Annotations/empty.xml").unlink()
    assert contents(read_dataset(SET)) == TRUTH


@every_format
def test_a_broken_test_split_does_not_stop_a_search(name):
    written(name, TRUTH | {"test": {"t": [(0, 1, 1, 9, 9)]}})
    write(next(SET.rglob("t.jpg")), "")
    for labels in SET.rglob("t.txt"):
        write(labels, "broken")
    assert contents(read_dataset(SET, with_test=False)) == TRUTH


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


@pytest.mark.parametrize("name", ["coco", "voc"])
def test_shares_where_pixels_belong_are_refused(name):
    shares = {split: {f"{split}0": [(0, 0.1, 0.2, 0.5, 0.9)]} for split in TRUTH}
    with pytest.raises(InputError, match="This format takes pixels"):
        read_dataset(written(name, shares))


def test_voc_decimals_and_no_image_sets():
    shutil.rmtree(written("voc") / "ImageSets")
    edit(SET / "Annotations/a.xml", "<xmin>10<", "<xmin> 10.25\n<")
    image(SET / "JPEGImages/undescribed.jpg")
    dataset = read_dataset(SET, to_train=False)
    assert contents(dataset) == {"train": TRUTH["train"] | TRUTH["val"]}
    assert dataset.splits["train"][0].boxes[0, 0] == 10.25
    assert dataset.problems[0].startswith("Images with no XML file, left out: 1")


@pytest.mark.parametrize("row", ["0,0,18,40,0,0,0,0", "0,0,18,40,1,11,0,0,"])
def test_visdrones_regions_excuse_a_detection_of_any_class(row):
    written("visdrone")
    write(VISDRONE_LABELS, f"20,10,40,20,1,4,0,0\n{row}")
    dataset = read_dataset(SET)

    def score(stray):
        rows = np.array([[*stray, 0.9, 3], [20, 10, 60, 30, 0.5, 3]])
        return coco_metrics(dataset.splits["val"], [rows], dataset.classes)["map"]

    assert (dataset.classes[3], dataset.val_boxes["car"], sum(dataset.val_boxes.values())) == ("car", 1, 1)
    assert (score([2, 2, 12, 12]), score([62, 2, 72, 12])) == pytest.approx((100, 50))


def test_visdrone_trains_and_is_scored_with_its_regions(nasyolo):
    for file in written("visdrone").rglob("*.txt"):
        write(file, file.read_text() + "0,0,18,40,0,0,0,0")
    options = "--data", SET, "--weights", "none", "--epochs", 1, "--out", "m", "--json"
    trained = json.loads(nasyolo("train", write("a.yaml", "model: yolo11n\nimgsz: 64\nwidth: 0.25"), *options).stdout)
    assert json.loads(nasyolo("val", "m", "--json").stdout)["per_class"] == trained["per_class"]
    assert [name for name, value in trained["per_class"].items() if value is not None] == ["pedestrian"]


@pytest.mark.parametrize(("row", "expected"), [("1,1,5,5,1,12,0,0", "run from 0 to 11"), ("1,1,5,5,1", "5 columns")])
def test_a_wrong_visdrone_row_is_named(row, expected):
    written("visdrone")
    write(VISDRONE_LABELS, f"20,10,40,20,1,4,0,0\n{row}")
    with pytest.raises(InputError, match=rf"c\.txt, line 2: .*{expected}"):
        read_dataset(SET)


@every_format
def test_upper_case_extensions_tabs_and_litter(name):
    for file in files_of(written(name)):
        if file.parent.name in ("train", "val") and file.suffix == ".txt":
            write(file, "\n" + file.read_text().replace(" ", "\t "))
        file.rename(file.with_suffix(file.suffix.upper()))
        file.with_name(".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    shutil.copytree(SET, "litter")
    Path("litter").rename(SET / "__MACOSX")
    assert contents(read_dataset(SET)) == TRUTH


@every_format
def test_spaces_and_other_scripts_in_names_that_a_mac_has_decomposed(name):
    names = {"a": "my cat [1].v2", "b": "café 猫 кот", "empty": "한글", "c": "é"}
    truth = {split: {names[stem]: rows for stem, rows in images.items()} for split, images in TRUTH.items()}
    WRITERS[name](root := Path("Mes données [2]"), truth)
    for file in list(root.rglob("*.jpg")):
        file.rename(file.with_name(unicodedata.normalize("NFD", file.name)))
    found = json.dumps(contents(read_dataset(root)), ensure_ascii=False)
    assert json.loads(unicodedata.normalize("NFC", found)) == json.loads(json.dumps(truth))


@posix
@every_format
@pytest.mark.parametrize("linked", ["files", "folders"])
def test_links_and_read_only_folders(name, linked):
    WRITERS[name](store := Path("store").resolve(), TRUTH)
    for path in files_of(store) if linked == "files" else store.iterdir():
        (link := SET / path.relative_to(store)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    folder = next(store.rglob("a.jpg")).parent
    (folder / "up").symlink_to("..")
    (folder / "itself").symlink_to("itself")
    for each in (SET, folder):
        each.chmod(0o555)
    assert contents(read_dataset(SET)) == TRUTH


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", ".jpg"),
        ("CMYK", ".jpg"),
        ("RGBA", ".png"),
        ("P", ".png"),
        ("LA", ".png"),
        (16, ".png"),
        (16, ".tif"),
        (48, ".png"),
    ],
)
def test_kinds_of_image_give_the_same_boxes_and_pixels(mode, suffix):
    (file := written("yolo") / "images/val/c.jpg").unlink()
    grey = np.tile(np.linspace(0, 255, WIDTH).astype(np.uint8), (HEIGHT, 1))
    if isinstance(mode, int):
        cv2.imwrite(str(file.with_suffix(suffix)), np.dstack([grey.astype(np.uint16) * 257] * (mode // 16)))
    else:
        Image.fromarray(grey).convert(mode).save(file.with_suffix(suffix))
    assert contents(read_dataset(SET)) == TRUTH
    np.testing.assert_allclose(read_rgb(file.with_suffix(suffix)), np.dstack([grey] * 3), atol=4)


@every_format
def test_boxes_are_those_of_the_upright_image(name):
    file, exif = next(written(name).rglob("c.jpg")), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (HEIGHT, WIDTH)).save(file, exif=exif)
    assert contents(read_dataset(SET)) == TRUTH


@every_format
def test_a_held_out_split_has_no_copy_of_a_training_image(name):
    written(name, {"train": {f"i{n}": [(0, 0, 0, 9, 9)] for n in range(60)}})
    for number in range(30):
        shutil.copyfile(next(SET.rglob("i59.jpg")), next(SET.rglob(f"i{number}.jpg")))
    train, val = ({sample.image.read_bytes() for sample in split} for split in read_dataset(SET).splits.values())
    assert val
    assert not train & val


JUNK = [
    "",
    "\n",
    " ",
    "-",
    "nan",
    "1e999",
    "9" * 30,
    "[]",
    "{}",
    "null",
    '"',
    "<",
    "é",
    "..",
    "\\",
    "\0",
    ":",
    ",",
    "~x/",
]


@every_format
@given(st.data())
def test_a_mangled_file_is_read_soundly_or_refused_with_a_message(name, data):
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](Path(folder), TRUTH)
        file = data.draw(st.sampled_from([f.relative_to(folder) for f in files_of(Path(folder)) if f.suffix != ".jpg"]))
        text = (folder / file).read_text()
        start = data.draw(st.integers(0, len(text)))
        write(
            folder / file,
            text[:start] + data.draw(st.sampled_from(JUNK)) + text[start + data.draw(st.integers(0, 4)) :],
        )
        with suppress(InputError):
            dataset = read_dataset(Path(folder))
            for sample in (sample for split in dataset.splits.values() for sample in split):
                assert (sample.boxes[:, :2] < sample.boxes[:, 2:]).all()
                assert ((sample.boxes >= 0) & (sample.boxes <= [WIDTH, HEIGHT] * 2)).all()
                assert set(sample.labels[~sample.ignored]) <= set(range(len(dataset.classes)))
