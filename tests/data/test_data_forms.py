"""Datasets as tools export them and people move them. Each must give the clean dataset's boxes, or a clear error."""

import itertools
import json
import os
import shutil
import unicodedata
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from datasets import HEIGHT, SET, TRUTH, WIDTH, contents, edit, written
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nasyolo.data import FORMATS, read_dataset
from nasyolo.data.images import read_rgb
from nasyolo.utils.errors import InputError

every_format = pytest.mark.parametrize("name", FORMATS)
posix = pytest.mark.skipif(os.name == "nt", reason="POSIX links and modes")


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@every_format
def test_a_broken_test_split_does_not_stop_a_search(name):
    written(name, TRUTH | {"test": {"t": [(0, 1, 1, 9, 9)]}})
    write(next(SET.rglob("t.jpg")), "")
    labels = [file for file in files_of(SET) if file.suffix != ".jpg" and (file.stem == "t" or "test" in str(file))]
    for file in labels:
        write(file, '{"images": [<broken')
    assert labels or name in ("ndjson", "cvat")  # these have one file for all splits
    assert contents(read_dataset(SET, with_test=False)) == TRUTH


@pytest.mark.parametrize("name", ["coco", "voc"])
def test_shares_where_pixels_belong_are_refused(name):
    shares = {split: {f"{split}0": [(0, 0.1, 0.2, 0.5, 0.9)]} for split in TRUTH}
    with pytest.raises(InputError, match="This format takes pixels"):
        read_dataset(written(name, shares))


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
    root = written(name, truth, Path("Mes données [2]"))
    for file in list(root.rglob("*.jpg")):
        file.rename(file.with_name(unicodedata.normalize("NFD", file.name)))
    found = json.dumps(contents(read_dataset(root)), ensure_ascii=False)
    assert json.loads(unicodedata.normalize("NFC", found)) == json.loads(json.dumps(truth))


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "visdrone"])  # its classes are fixed
def test_class_names_that_look_the_same_are_one_class(name):
    spellings = itertools.cycle(["old\xa0do\u0308g", "old d\xf6g"])
    for file in files_of(written(name)):
        if file.suffix != ".jpg" and "dog" in file.read_text():
            edit(file, "dog", next(spellings))
    dataset = read_dataset(SET)
    assert (dataset.classes, contents(dataset)) == (("cat", "old d\xf6g"), TRUTH)


@posix
@every_format
@pytest.mark.parametrize("linked", ["files", "folders"])
def test_links_and_read_only_folders(name, linked):
    store = written(name, root=Path("store").resolve())
    for path in files_of(store) if linked == "files" else store.iterdir():
        (link := SET / path.relative_to(store)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    folder = next(store.rglob("a.jpg")).parent
    (folder / "up").symlink_to("..")
    (folder / "itself").symlink_to("itself")
    for path in (SET, folder):
        path.chmod(0o555)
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
    file = data.draw(st.sampled_from([file for file in files_of(written(name)) if file.suffix != ".jpg"]))
    text = file.read_text()
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 4))
    write(file, text[:start] + data.draw(st.sampled_from(JUNK)) + text[start + length :])
    with suppress(InputError):
        dataset = read_dataset(SET)
        for sample in (sample for split in dataset.splits.values() for sample in split):
            assert (sample.boxes[:, :2] < sample.boxes[:, 2:]).all()
            assert ((sample.boxes >= 0) & (sample.boxes <= [WIDTH, HEIGHT] * 2)).all()
            assert set(sample.labels[~sample.ignored]) <= set(range(len(dataset.classes)))
