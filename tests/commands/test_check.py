"""`nasyolo check`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from datasets import SET, WIDTH, image, written
from helpers import write
from PIL import Image

from nasyolo.data import read_dataset
from nasyolo.data.draw import CAPTION, TILE, colour_of
from nasyolo.utils.errors import InputError


def test_a_bad_space_is_refused_before_torch_loads():
    code = "import sys, nasyolo.cli; sys.modules['torch'] = None; nasyolo.cli.main()"  # importing torch would fail
    arguments = ["check", write("space.yaml", "modle: yolo11n"), "--data", written("yolo")]
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (result.returncode, "unknown key 'modle'" in result.stderr) == (2, True)


def test_one_architecture_is_fitted_to_the_data_and_counted(nasyolo):
    space = write("a.yaml", "model: yolo11n\nimgsz: 128\nrect: true")
    result = json.loads(nasyolo("check", space, "--data", written("yolo"), "--json").stdout)
    assert (result["candidates"], result["model"]["classes"]) == (1, 2)
    assert result["model"]["description"] == "stock yolo11n at 64x128 px"


def test_every_problem_is_listed_at_once(nasyolo):
    written("yolo")
    write(SET / "labels/train/a.txt", "0 40 20 10 10\n0 .5 .5 .2 .2\n0 .5 .5 .2 .2\n7 .5 .5 .2 .2")
    write(SET / "images/train/b.jpg", "<html>")
    cut = SET / "images/train/empty.jpg"
    cut.write_bytes(cut.read_bytes()[:-600])
    result = nasyolo("check", "--data", SET, status=2)
    for expected in (
        "line 1: 40 looks like pixels",
        "line 4: class 7",
        "a.txt, line 3",
        "b.jpg: this",
        "empty.jpg: this",
    ):
        assert expected in result.stdout
    assert "All 4 errors are listed" in result.stderr
    assert len(json.loads(nasyolo("check", "--data", SET, "--json", status=2).stdout)["data"]["problems"]) == 5
    with pytest.raises(InputError, match=r"line 1: 40 looks like pixels.* lists all 3 errors"):
        read_dataset(SET)


def test_copies_across_the_splits_are_found_under_any_name(nasyolo):
    written("yolo")
    shutil.copyfile(SET / "images/train/a.jpg", SET / "images/val/c.jpg")
    image(original := SET / "images/train/d.png")
    Image.open(original).save(SET / "images/val/e.bmp")
    assert any("flatters every score: 1, first in" in problem for problem in read_dataset(SET).problems)
    flaws = json.loads(nasyolo("check", "--data", SET, "--json").stdout)["data"]["flaws"]
    [leaks] = (places for kind, places in flaws.items() if "flatters" in kind)
    assert [[word[-5:] for word in place.split(", the same as ")] for place in leaks] == [
        ["c.jpg", "a.jpg"],
        ["e.bmp", "d.png"],
    ]


def test_the_sheet_shows_each_box_where_it_is_and_stays_out_of_the_dataset(nasyolo):
    nasyolo("check", "--data", written("voc"), "--sheet", "sheet.png")
    pixels, scale = np.array(Image.open("sheet.png")), (TILE - 4) / WIDTH
    for label, (x, y) in enumerate([(10, 20), (40, 30)]):  # on the left sides of the first image's boxes
        assert tuple(pixels[CAPTION + round(y * scale), round(x * scale)]) == colour_of(label)
    assert "never writes" in nasyolo("check", "--data", SET, "--sheet", SET / "sheet.png", status=2).stderr
